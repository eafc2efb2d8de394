from uuid import uuid4

from tests.ledger.books import deposit


async def nothing(step):
    pass


async def credit(step):
    step.book(deposit(step.key, 1))


def raising(error):
    async def action(step):
        raise error

    return action


async def started(engine, saga, saga_input=None, **options):
    saga_id = uuid4()
    await engine.start(saga, saga_id, saga_input, **options)
    return saga_id


async def step_statuses(engine, saga_id):
    return [step.status for step in (await engine.view(saga_id)).steps]
