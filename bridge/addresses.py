"""Muxed addresses. The Stellar SDK is slow to import, so it is loaded only when one comes up."""

from functools import lru_cache


@lru_cache  # Each movement asks twice, and the SDK is slow to read an address.
def split_address(address: str) -> tuple[str, str | None]:
    """The account behind a G or M address, and the M address's id."""
    if address.startswith("G"):
        return address, None
    from stellar_sdk import MuxedAccount

    muxed = MuxedAccount.from_account(address)
    return muxed.account_id, str(muxed.account_muxed_id)


def join_address(account: str, muxed_id: int | str | None) -> str:
    if muxed_id is None:
        return account
    from stellar_sdk import MuxedAccount

    return MuxedAccount(account, int(muxed_id)).universal_account_id
