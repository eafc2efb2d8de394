"""Two contenders' figures, from rounds in which they took turns."""

import statistics
from collections.abc import Sequence


def report(title: str, names: tuple[str, str], rounds: Sequence[Sequence[float]], unit: str) -> float:
    """Prints each one's median and range, and returns the ratio of the medians."""
    print(f"\n{title}")
    medians = []
    for name, found in zip(names, zip(*rounds, strict=True), strict=True):
        medians.append(statistics.median(found))
        print(f"  {name:9} {medians[-1]:6.0f} {unit}  (from {min(found):.0f} to {max(found):.0f})")
    print(f"  ratio     {medians[0] / medians[1]:6.2f}", flush=True)
    return medians[0] / medians[1]
