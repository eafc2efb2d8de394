"""The routes that the simulation pays through. The workload, the settings and the checker all read this."""

from dataclasses import dataclass

UNIT = 10**7
FEE = UNIT // 4


@dataclass(frozen=True)
class Route:
    anchor: str  # Its name in the sandbox.
    currency: str
    leaves_hub: bool
    account: dict


ROUTES = {
    "mxn": Route("mxn", "MXN", leaves_hub=False, account={"account": "723123456682660854"}),
    "ngn": Route("ngn", "NGN", leaves_hub=True, account={"account": "0000014579", "bank_code": "011"}),
}


def decimal(stroops):
    return f"{'-' if stroops < 0 else ''}{abs(stroops) // UNIT}.{abs(stroops) % UNIT:07}"


def stroops(amount):
    whole, _, fraction = amount.partition(".")
    return int(whole + fraction.ljust(7, "0"))
