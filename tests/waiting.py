import asyncio


async def until(read, accept=bool):
    """Poll until what `read` gives is accepted. The limit only keeps a broken test from hanging."""
    async with asyncio.timeout(90):
        while not accept(value := await read()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return value
