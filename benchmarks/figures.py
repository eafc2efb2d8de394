"""Medians, spreads and ratios, as every benchmark prints them."""

import statistics
from collections.abc import Sequence


def spread(values: Sequence[float], digits: int = 0) -> str:
    middle, least, most = (f"{each(values):,.{digits}f}" for each in (statistics.median, min, max))
    return f"{middle} (from {least} to {most})"


def report(title: str, names: tuple[str, str], rounds: Sequence[Sequence[float]], unit: str) -> float:
    """Prints each one's median and range, and returns the ratio of the medians."""
    print(f"\n{title}")
    medians = []
    for name, found in zip(names, zip(*rounds, strict=True), strict=True):
        medians.append(statistics.median(found))
        print(f"  {name:9} {spread(found)} {unit}")
    print(f"  ratio     {medians[0] / medians[1]:6.2f}", flush=True)
    return medians[0] / medians[1]
