"""A durable saga engine on PostgreSQL. It knows nothing of payments."""

from corridor.saga.context import StepContext
from corridor.saga.definition import Saga, Step
from corridor.saga.driver import Retries
from corridor.saga.engine import Engine
from corridor.saga.errors import (
    Cancelled,
    CompensationFailed,
    DeadlineExceeded,
    ManualReviewError,
    NotUnderReview,
    SagaExists,
    StaleLeaseError,
    StepFailed,
    UnknownSaga,
    Wait,
)
from corridor.saga.rulings import Ruling, Verdict
from corridor.saga.states import Status, StepStatus
from corridor.saga.views import SagaView, view_sagas
from corridor.saga.worker import Worker

__all__ = [
    "Cancelled",
    "CompensationFailed",
    "DeadlineExceeded",
    "Engine",
    "ManualReviewError",
    "NotUnderReview",
    "Retries",
    "Ruling",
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
    "Verdict",
    "Wait",
    "Worker",
    "view_sagas",
]
