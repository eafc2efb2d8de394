from corridor.app import Corridor


async def prepare_console(app: Corridor, url: str) -> str:
    return url
