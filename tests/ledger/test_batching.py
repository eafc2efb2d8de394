import asyncio

from ledger.batching import Batcher


async def test_callers_share_only_a_flush_that_began_after_they_asked():
    flushes, entered, proceed = [], asyncio.Event(), asyncio.Event()

    async def flush(items):
        flushes.append(items)
        entered.set()
        await proceed.wait()
        return [ValueError(item) if item == 3 else item * 10 for item in items]

    batcher = Batcher(flush)
    first = batcher.submit(1)
    await entered.wait()
    later = [batcher.submit(item) for item in (2, 3, 4, 5)]
    later.pop().cancel()
    proceed.set()
    results = await asyncio.gather(first, *later, return_exceptions=True)
    assert flushes == [[1], [2, 3, 4]]
    assert list(map(repr, results)) == ["10", "20", "ValueError(3)", "40"]
