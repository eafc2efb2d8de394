"""Times on the command line. They are UTC unless they say otherwise."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated

import typer

_EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)


def _parse(text: str, time_of_day: time) -> datetime:
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), time_of_day, UTC)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(
            f"{text!r} is neither a date like 2027-01-31 nor a time like 2027-01-31T18:00:00Z"
        ) from None
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise typer.BadParameter(f"in UTC, {text!r} is outside the years 1 to 9999") from None


def _through(text: str) -> datetime:
    return max(_parse(text, time.max), _EARLIEST)


def _just_before(text: str) -> datetime:
    return max(_parse(text, time.min), _EARLIEST) - timedelta(microseconds=1)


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
