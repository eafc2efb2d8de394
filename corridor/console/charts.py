"""Bar charts, as shares of their frame, so that an SVG of any width can draw them without a script."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import count

from corridor.plain import Json

_LINES = 4


@dataclass(frozen=True)
class Part:
    series: str
    value: Decimal
    top: float  # Percent of the frame's height, from above.
    height: float


@dataclass(frozen=True)
class Chart:
    bars: list[tuple[datetime, list[Part]]]
    scale: list[str]  # From the top down to zero.
    totals: dict[str, Decimal]


def stacked(
    periods: Sequence[datetime],
    rows: Iterable[Json],
    value: str,
    series_of: Callable[[Json], str],
    order: Sequence[str],
) -> Chart:
    sums: dict[tuple[datetime, str], Decimal] = defaultdict(Decimal)
    for row in rows:
        sums[row["at"], series_of(row)] += Decimal(row[value])
    highest = max(sum(sums[at, each] for each in order) for at in periods)
    step = next(size for power in count() for it in (1, 2, 5) if (size := it * 10**power) * _LINES >= highest)
    bars = []
    for at in periods:
        parts, top = [], 100.0
        for each in order:
            if amount := sums[at, each]:
                height = float(amount * 100 / (step * _LINES))
                parts.append(Part(each, amount, top := top - height, height))
        bars.append((at, parts))
    totals = {each: sum((sums[at, each] for at in periods), Decimal()) for each in order}
    return Chart(bars, [_short(step * line) for line in range(_LINES, -1, -1)], totals)


def _short(number: int) -> str:
    for size, mark in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if number >= size:
            return f"{number / size:g}{mark}"
    return str(number)
