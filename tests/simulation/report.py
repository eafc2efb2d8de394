"""What came of a run, and how that is printed."""

from collections import Counter
from dataclasses import dataclass, field

from tests.simulation.plan import MOST_PAYOUTS, Plan

_MOST_SHOWN = 10


@dataclass
class Report:
    plan: Plan
    outcomes: Counter
    faults: Counter
    violations: list
    seconds: float
    paths: Counter = field(default_factory=Counter)

    @property
    def payouts(self):
        return sum(bool(each.route) for each in self.plan.requests)

    def failure(self):
        """All that is needed to look into it."""
        seed, lines = self.plan.seed, []
        for check, count in Counter(each.check for each in self.violations).items():
            lines += [str(each) for each in self.violations if each.check == check][:_MOST_SHOWN]
            if count > _MOST_SHOWN:
                lines.append(f"{check}: and {count - _MOST_SHOWN} more")
        text = [f"Seed {seed} has {len(self.violations)} violations:", *_indented(lines)]
        if self.plan.schedule:
            text += ["Its fault schedule:", *_indented(self.plan.schedule), "To run it again:"]
            text += [f"  make soak SOAK='--seed {seed} --payouts {self.payouts} --round {MOST_PAYOUTS}'"]
        return "\n".join(text)


def figures(reports, seconds):
    outcomes = sum((each.outcomes for each in reports), Counter())
    withdrawals = Counter({name: count for name, count in outcomes.items() if name.startswith("withdrawal")})
    faults = sum((each.faults for each in reports), Counter())
    return "\n".join(
        [
            *_table("Payouts", outcomes - withdrawals),
            *_table("Withdrawals", withdrawals),
            "Payouts that met",
            *_table("", sum((each.paths for each in reports), Counter()))[1:],
            *_table("Faults", faults),
            _row("Violations", sum(len(each.violations) for each in reports)),
            _row("Seconds", round(seconds)),
        ]
    )


def _table(title, counts):
    return [_row(title, counts.total()), *(_row(f"  {name}", count) for name, count in counts.most_common())]


def _row(name, count):
    return f"{name:<44}{count:>9,}"


def _indented(lines):
    return [f"  {each}" for each in lines]
