import hmac

from corridor.identities import Identities, source_id

IDS = Identities("k" * 32)


def test_a_reference_is_derived_as_the_docs_say():
    """Changing this would make every stored request look new, and be paid again."""
    expected = hmac.digest(b"k" * 32, '["reference","payout","café","a\\"1"]'.encode(), "sha256").hex()
    assert IDS.reference("payout", "café", 'a"1') == expected


def test_names_and_keys_cannot_run_together():
    assert IDS.reference("payout", "ab", "c") != IDS.reference("payout", "a", "bc")


def test_deposit_ids_and_payout_ids_never_overlap():
    deposits = [IDS.number("deposit", n) for n in range(1000)]
    assert 0 < min(deposits) <= max(deposits) < source_id("0" * 64) < source_id("f" * 64) < 2**63
