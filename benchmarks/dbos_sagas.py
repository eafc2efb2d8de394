"""The peer: DBOS workflows of three empty steps."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS


@DBOS.step()
def step() -> None:
    pass


@DBOS.workflow()
def workflow() -> int:
    for _ in range(3):
        step()
    return 1


@DBOS.step()
async def async_step() -> None:
    pass


@DBOS.workflow()
async def async_workflow() -> int:
    for _ in range(3):
        await async_step()
    return 1


def measure(url: str, count: int, *, concurrency: int, threads: bool) -> float:
    """Workflows a second. They are called directly, which is DBOS's fastest way: no queue, no polling."""
    DBOS(config={"name": "bench", "system_database_url": url, "sys_db_pool_size": 64, "log_level": "WARNING"})
    DBOS.launch()
    workflow()
    began = time.perf_counter()
    if threads:
        with ThreadPoolExecutor(concurrency) as pool:
            completed = sum(pool.map(lambda _: workflow(), range(count)))
    else:
        completed = asyncio.run(_gather(count, concurrency))
    seconds = time.perf_counter() - began
    DBOS.destroy()
    return completed / seconds


async def _gather(count: int, concurrency: int) -> int:
    numbers = iter(range(count))

    async def caller() -> int:
        return sum([await async_workflow() for _ in numbers])

    return sum(await asyncio.gather(*(caller() for _ in range(concurrency))))
