"""The system's names, as somebody who is no engineer reads them."""

from corridor.plain import Json

_LABELS = {
    "manual_review": "Needs review",
    "compensating": "Undoing",
    "compensated": "Undone",
    "aborted": "Stopped",
    "running": "Under way",
    "ready": "To confirm",
    "invalid": "Has errors",
    "paying": "Creating payouts",
    "breaks": "Found breaks",
    "unknown": "Not known",
    "ledger.reserve": "Hold the funds",
    "bridge.simulated": "Cross the bridge",
    "partner.payout": "Pay out through the anchor",
    "return.begin": "Open a return",
    "partner.return": "Decide about the return",
    "bridge.return": "Bring it back across the bridge",
    "stellar.send": "Send on Stellar",
    "fraud.check": "Screen it",
    "ledger.debit": "Debit the sender",
    "ledger.credit": "Credit the receiver",
    "transfer.create": "Make a transfer",
    "settlement.emit": "Announce it",
    "reserve": "Put on hold",
    "release": "Hold released",
    "funding": "Anchor funded",
    "funding.simulated": "Anchor funded on the far side",
    "bridge.send": "Moved to escrow",
    "bridge.refund": "Moved back from escrow",
    "bridge.fill": "Far side filled",
    "bridge.unfill": "Far side emptied",
    "delivered.simulated": "Delivered on the far side",
    "refund.simulated": "Refund on the far side",
    "refund.partial": "Partial refund",
    "write_off": "Write-off",
    "write_off.simulated": "Write-off on the far side",
    "outside": "Paid outside Corridor",
    "review.resolve": "Resolve a review",
    "break.resolve": "Close a break",
    "sending.pause": "Pause sending",
    "sending.resume": "Resume sending",
    "approval.approve": "Approve sending",
    "approval.reject": "Reject sending",
    "payout.cancel": "Ask to cancel a payout",
    "payout.cancel_too_late": "The cancellation came too late",
    "payout.supply": "Supply details",
    "batch.confirm": "Confirm a batch",
    "batch.cancel": "Cancel a batch",
    "customer.freeze": "Freeze a customer",
    "customer.unfreeze": "Unfreeze a customer",
    "user.add": "Add a user",
    "user.role": "Change a role",
    "user.disable": "Disable a user",
    "user.password": "Change a password",
    "key.create": "Create an API key",
    "key.revoke": "Revoke an API key",
    "as_role": "Role",
}
_TONES = {
    "good": "delivered completed done clean answering active approved resolved closed covered alive",
    "busy": "pending running compensating paying",
    "warn": "manual_review needs_approval needs_details returned open ready paused incomplete frozen",
    "bad": "stuck written_off failed failing invalid breaks short silent not_created",
}
_TONE_OF = {state: tone for tone, states in _TONES.items() for state in states.split()}

# For each resolution: what its button says, and when it is the right one.
RESOLUTIONS = {
    "refunded": (
        "Resolve as refunded",
        "The money has come back. The customer gets the amount and the fee back.",
    ),
    "delivered": (
        "Resolve as delivered",
        "The anchor confirms that the recipient was paid. The hold is settled.",
    ),
    "wait": (
        "Keep waiting",
        "The anchor is back, or says that it will still pay. The deadline begins again.",
    ),
    "write_off": (
        "Write off",
        "The anchor will neither pay nor return it. The company bears the loss, and the customer is repaid.",
    ),
    "unwind": ("Unwind", "Nothing has reached the anchor. It is undone, like a cancellation."),
    "retry": ("Retry", "The cause has been mended. A worker tries the undo again."),
}
NOTICES = {
    "decided": "Done, and recorded in the audit log.",
    "proposed": "Proposed. Nothing happens until a second person approves it.",
    "signed_out": "You are signed out.",
    "password": "Your password is changed. Sign in with the new one.",
}


def label(name: str) -> str:
    return _LABELS.get(name) or name.replace("_", " ").replace(".", " ").capitalize()


def tone(state: str) -> str:
    return _TONE_OF.get(state, "quiet")


def state_of(payout: Json) -> str:
    """The one word for a payout's or a transfer's status, outcome and wait together."""
    if payout["status"] in ("manual_review", "stuck", "compensating"):
        return str(payout["status"])
    if payout["status"] == "running" and (payout.get("approval") or {}).get("status") == "pending":
        return "needs_approval"
    return "needs_details" if payout.get("missing_fields") else str(payout.get("outcome", payout["status"]))
