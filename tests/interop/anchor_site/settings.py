"""Polaris reads its own settings from the environment: see tests/interop/server.py."""

import os

import environ

# Without these two, Polaris would turn to the public testnet.
if not (os.environ.get("HORIZON_URI") and os.environ.get("STELLAR_NETWORK_PASSPHRASE")):
    raise RuntimeError("HORIZON_URI and STELLAR_NETWORK_PASSPHRASE must be set")

SECRET_KEY = os.environ["SECRET_KEY"]
ALLOWED_HOSTS = ["127.0.0.1"]
DATABASES = {"default": environ.Env().db("DATABASE_URL")}
INSTALLED_APPS = ["corsheaders", "rest_framework", "polaris", "anchor_site"]
MIDDLEWARE = ["corsheaders.middleware.CorsMiddleware"]
REST_FRAMEWORK = {"DEFAULT_AUTHENTICATION_CLASSES": [], "UNAUTHENTICATED_USER": None}
ROOT_URLCONF = "polaris.urls"
USE_TZ = True
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["console"], "level": "INFO"},
}
