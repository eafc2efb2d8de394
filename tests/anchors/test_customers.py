from dataclasses import replace

import pytest

from anchors import Method, NeedsInfo, NotReady, Recipient, Refused
from anchors.sep31 import Sep31Anchor
from tests.anchors.scripted import ACCEPTED, LOOK_UP, OPEN, REQUEST, STORE, needing, with_fields

WHO = {
    "memo": "7",
    "memo_type": "id",
    "type": "sep31-receiver",
    "first_name": "Any",
    "last_name": "Long Name",
}


def having(name, status):
    return needing(id="c1", provided_fields={name: {"status": status}})


async def missing(client, request=REQUEST):
    with pytest.raises(NeedsInfo) as raised:
        await client.open_order(request)
    return raised.value.missing["recipient"]


@pytest.mark.parametrize(
    ("method", "bank_code", "fields"),
    [
        (Method.CLABE, None, {"clabe_number": "1", "bank_account_number": "1"}),
        (Method.NUBAN, "2", {"bank_account_number": "1", "bank_number": "2"}),
        (Method.IBAN, "2", {"bank_account_number": "1", "bank_number": "2"}),
        (Method.PIX, None, {"bank_account_number": "1"}),
        (Method.MOBILE_MONEY, "2", {"mobile_money_number": "1", "mobile_money_provider": "2"}),
    ],
)
async def test_each_method_has_its_fields(anchor, method, bank_code, fields):
    anchor.answer(LOOK_UP, needing("first_name"), ACCEPTED)
    recipient = Recipient(7, "Any Long Name", "1", bank_code)
    await anchor.sep31.open_order(replace(REQUEST, method=method, recipient=recipient))
    assert anchor.sent(STORE) == [WHO | fields]


async def test_extra_fields_change_neither_the_destination_nor_the_record(anchor):
    names = "bank_account_number bank_number clabe_number mobile_money_number dest acct id memo account type"
    anchor.answer(LOOK_UP, needing("dest"), ACCEPTED)
    client = anchor.connect(Sep31Anchor, field_names={"bank_account_number": "acct"})
    extra = dict.fromkeys(names.split(), "666")
    await client.open_order(with_fields(**extra))
    assert anchor.sent(STORE) == [WHO | {"acct": "0000014579", "dest": "0000014579", "bank_number": "011"}]


async def test_a_renamed_field_is_asked_for_by_our_name(anchor):
    client = anchor.connect(Sep31Anchor, field_names={"tax_id": "bvn"})
    anchor.answer(LOOK_UP, *[needing("bvn", id="c1")] * 3, ACCEPTED)
    assert await missing(client) == ["tax_id"]
    await client.open_order(with_fields(tax_id="12"))
    assert anchor.sent(STORE)[-1]["bvn"] == "12"


async def test_only_required_fields_that_we_lack_are_named(anchor):
    fields = {"first_name": {}, "address": {}, "tax_id": {}, "email_address": {"optional": True}}
    anchor.answer(LOOK_UP, needing(fields=fields))
    assert await missing(anchor.sep31, with_fields(address="1 Any Street")) == ["tax_id"]
    anchor.answer(STORE, (400, {"error": "all at once, please"}))
    assert await missing(anchor.sep31) == ["address", "tax_id"]


@pytest.mark.parametrize(
    ("customer", "error", "cause"),
    [
        ({"status": "REJECTED", "message": "sanctioned"}, Refused, "sanctioned"),
        ({"status": "PROCESSING"}, NotReady, "still checking"),
        ({"status": "ALMOST"}, NotReady, "still checking"),
    ],
)
async def test_nothing_is_sent_while_the_recipient_is_not_accepted(anchor, customer, error, cause):
    anchor.answer(LOOK_UP, (200, {"id": "c1"} | customer))
    with pytest.raises(error, match=cause):
        await anchor.sep31.open_order(REQUEST)
    assert anchor.count(OPEN) == anchor.count(STORE) == 0


async def test_a_value_that_is_rejected_after_review_is_not_sent_again(anchor):
    anchor.answer(LOOK_UP, needing("tax_id"), (200, {"id": "c1", "status": "PROCESSING"}))
    with pytest.raises(NotReady):
        await anchor.sep31.open_order(with_fields(tax_id="1"))
    anchor.answer(LOOK_UP, having("tax_id", "REJECTED"), having("tax_id", "REJECTED"), ACCEPTED)
    assert await missing(anchor.sep31, with_fields(tax_id="1")) == ["tax_id"]
    await anchor.sep31.open_order(with_fields(tax_id="2"))
    assert [each["tax_id"] for each in anchor.sent(STORE)] == ["1", "2"]


@pytest.mark.parametrize("customer", [having("bank_account_number", "REJECTED"), needing("clabe_number")])
async def test_a_demand_for_another_destination_is_a_refusal(anchor, customer):
    anchor.answer(LOOK_UP, customer)
    with pytest.raises(Refused, match="destination cannot change"):
        await anchor.sep31.open_order(REQUEST)


async def test_a_wrong_code_is_tried_once(anchor):
    code = "mobile_number_verification"
    anchor.answer(LOOK_UP, having("mobile_number", "VERIFICATION_REQUIRED"))
    assert await missing(anchor.sep31) == [code]
    anchor.answer(STORE, (400, {"error": "wrong code"}), (202, {"id": "c1"}))
    for _ in range(2):
        assert await missing(anchor.sep31, with_fields(**{code: "1"})) == [code]
    anchor.answer(LOOK_UP, having("mobile_number", "VERIFICATION_REQUIRED"), ACCEPTED)
    await anchor.sep31.open_order(with_fields(**{code: "2", "mobile_number": "+15550100"}))
    assert "mobile_number" not in anchor.sent(STORE)[-1]
    assert [each.get(code) for each in anchor.sent(STORE)] == [None, "1", "2"]


async def test_polaris_gets_a_code_at_the_old_endpoint(anchor):
    anchor.answer(LOOK_UP, *[having("email_address", "VERIFICATION_REQUIRED")] * 2, ACCEPTED)
    await anchor.sep31.open_order(with_fields(email_address_verification="1"))
    assert anchor.sent("PUT /kyc/customer/verification") == [{"id": "c1", "email_address_verification": "1"}]


async def test_a_file_goes_last_and_survives_a_new_login(anchor):
    asks = needing(fields={"photo_id_front": {"type": "binary"}})
    anchor.answer(LOOK_UP, asks, asks, asks, ACCEPTED)
    assert await missing(anchor.sep31, with_fields(photo_id_front="photo.png")) == ["photo_id_front"]
    anchor.answer(STORE, (403, {}), (202, {"id": "c1"}))
    file = "data:image/png;base64,AAEC"
    await anchor.sep31.open_order(with_fields(photo_id_front=file, photo_id_back=file))
    stored = anchor.sent(STORE)[-1]
    assert list(stored.items())[-1] == ("photo_id_front", b"\0\1\2")
    assert (stored["first_name"], "photo_id_back" in stored) == ("Any", False)
