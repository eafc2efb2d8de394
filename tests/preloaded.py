"""What tests/forked.py has ready before it forks: the imports that most commands make."""
# ruff: noqa: F401

import gc

import sqlalchemy.dialects.postgresql.psycopg
import uvloop

import corridor.app
import corridor.cli
import corridor.doctor
import corridor.explaining
import corridor.operators.decisions
import corridor.reconciling.job
import corridor.setup
import corridor.worker
import tests.forked
from tests.passwords import hash_cheaply

hash_cheaply()
gc.freeze()
