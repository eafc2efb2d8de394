"""The demo and the smoke test: sample payouts in a throwaway home.

Neither reads the environment's settings: a CORRIDOR_DATABASE_URL there may well be production's.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

from corridor.plain import Json
from corridor.sandbox.anchor_host import AnchorHost
from corridor.sandbox.home import anchors_home, sandbox_home
from corridor.sandbox.trial import Sample, run_trial
from corridor.settings import TESTNET

_FUNDING, _ACROSS, _BACK = "treasury>anchor", "treasury>escrow", "escrow>treasury"
_DELIVERED = Sample("Delivered, on the hub", "mxn", "100", "Demo Recipient", "completed", [_FUNDING])
_CAME_BACK = Sample(
    "Refused by the anchor, after crossing the bridge",
    "ngn",
    "75",
    "Test Refuse",
    "compensated",
    [_ACROSS, _BACK],
)
_FAILED = Sample("Failed after the anchor was funded", "mxn", "60", "Test Fail", "manual_review", [_FUNDING])
_DEMO = [
    _DELIVERED,
    Sample("Delivered, off the hub", "ngn", "250", "Demo Recipient", "completed", [_ACROSS]),
    Sample("Refused by the anchor, on the hub", "mxn", "40", "Test Refuse", "compensated", []),
    _CAME_BACK,
    _FAILED,
]
_SMOKE = [_DELIVERED, _CAME_BACK, _FAILED]


async def run_demo(on_payout: Callable[[Json], None]) -> Json:
    with tempfile.TemporaryDirectory(prefix="corridor-demo-") as folder:
        async with sandbox_home(Path(folder), ledger_seconds=0.2, channels=2, environment=False) as (
            served,
            app,
        ):
            return await run_trial(app, _DEMO, _accounts(served), on_payout)


async def run_smoke(horizon_url: str, on_payout: Callable[[Json], None]) -> Json:
    with tempfile.TemporaryDirectory(prefix="corridor-smoke-") as folder:
        async with anchors_home(Path(folder), horizon_url, channels=2, environment=False) as (served, app):

            def with_links(payout: Json) -> None:
                for each in payout["transactions"]:
                    each["link"] = explorer_link(served.network_passphrase, horizon_url, each["hash"])
                on_payout(payout)

            report = await run_trial(app, _SMOKE, _accounts(served), with_links)
            delivered = [each.amount for anchor in served.anchors.values() for each in anchor.deliveries()]
            if delivered != [report["payouts"][0]["amount"]]:
                report["findings"].append(f"the anchors delivered {delivered}, not just the first payout")
            return {"network_passphrase": served.network_passphrase} | report


def explorer_link(network: str, horizon_url: str, transaction: str) -> str:
    if network == TESTNET:
        return f"https://stellar.expert/explorer/testnet/tx/{transaction}"
    return f"{horizon_url.rstrip('/')}/transactions/{transaction}"  # No explorer knows this network.


def _accounts(served: AnchorHost) -> list[str]:
    return [each.account for each in served.anchors.values()]
