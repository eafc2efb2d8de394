"""A durable saga engine on PostgreSQL. It knows nothing of payments."""

from corridor.saga.context import StepContext
from corridor.saga.definition import Saga, Step
from corridor.saga.driver import Retries
from corridor.saga.engine import Engine
from corridor.saga.errors import (
    CompensationFailed,
    ManualReviewError,
    SagaExists,
    StaleLeaseError,
    StepFailed,
    UnknownSaga,
    Wait,
)
from corridor.saga.states import Status, StepStatus
from corridor.saga.views import SagaView, view_sagas
from corridor.saga.worker import Worker

__all__ = [
    "CompensationFailed",
    "Engine",
    "ManualReviewError",
    "Retries",
    "Saga",
    "SagaExists",
    "SagaView",
    "StaleLeaseError",
    "Status",
    "Step",
    "StepContext",
    "StepFailed",
    "StepStatus",
    "UnknownSaga",
    "Wait",
    "Worker",
    "view_sagas",
]
