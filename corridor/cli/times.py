"""Times on the command line. They are UTC unless they say otherwise."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated

import typer


def _parse(text: str, time_of_day: time) -> datetime:
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), time_of_day, UTC)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(
            f"{text!r} is neither a date like 2027-01-31 nor a time like 2027-01-31T18:00:00Z"
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _through(text: str) -> datetime:
    return _parse(text, time.max)


def _just_before(text: str) -> datetime:
    return max(_parse(text, time.min), datetime(1970, 1, 1, tzinfo=UTC)) - timedelta(microseconds=1)


AsOf = Annotated[
    datetime | None,
    typer.Option(parser=_through, metavar="TIME", help="As booked up to this time, or through this day."),
]
From = Annotated[
    datetime | None,
    typer.Option("--from", parser=_just_before, metavar="TIME", help="Begin at this time or day."),
]
Until = Annotated[
    datetime | None, typer.Option(parser=_through, metavar="TIME", help="End at this time, or with this day.")
]
