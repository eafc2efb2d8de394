from starlette.applications import Starlette
from starlette.types import ASGIApp

from corridor.app import Corridor


def console(app: Corridor) -> ASGIApp:
    return Starlette()
