import pytest

from anchors import Method
from corridor.errors import CorridorError
from corridor.payouts.account_numbers import normalise

IBAN, PIX, MOBILE = Method.IBAN, Method.PIX, Method.MOBILE_MONEY
RANDOM_KEY = "123e4567-e89b-42d3-a456-426614174000"


@pytest.mark.parametrize(
    ("method", "country", "typed", "meant"),
    [
        (Method.CLABE, "MX", ("723 123 45668266085-4", "723"), ("723123456682660854", None)),
        (Method.NUBAN, "NG", ("000\u00a00014579", " 011"), ("0000014579", "011")),
        (
            IBAN,
            None,
            ("iban: de89 3704 0044 0532 0130 00", "coba de ff"),
            ("DE89370400440532013000", "COBADEFF"),
        ),
        (PIX, "BR", ("529.982.247-25", None), ("52998224725", None)),
        (PIX, "BR", ("CPF: 52998224725", None), ("52998224725", None)),
        (PIX, "BR", ("12.abc.345/01de-35", None), ("12ABC34501DE35", None)),
        (PIX, "BR", ("+55 (11) 91234-5678", None), ("+5511912345678", None)),
        (PIX, "BR", (" First.Last-Name@Example.COM", None), ("first.last-name@example.com", None)),
        (PIX, "BR", (RANDOM_KEY.upper(), None), (RANDOM_KEY, None)),
        (MOBILE, "KE", ("0712 345678", None), ("+254712345678", None)),
        (MOBILE, "KE", ("254712345678", "M-Pesa"), ("+254712345678", "M-Pesa")),
        (MOBILE, "KE", ("+254 (0)712-345-678", None), ("+254712345678", None)),
    ],
)
def test_an_account_as_people_type_it_has_one_form(method, country, typed, meant):
    assert normalise(method, country, *typed) == meant


@pytest.mark.parametrize(
    ("method", "country", "account", "bank_code", "cause"),
    [
        (Method.CLABE, "MX", "7.23123456682661E+17", None, "18 digits"),
        (IBAN, None, "DE88370400440532013000", None, "check digits"),
        (IBAN, None, "DE8937040044053201300", None, "length and form"),
        (IBAN, None, "DE89\u0663704004405320130 00", None, "length and form"),
        (IBAN, "FR", "DE89370400440532013000", None, "only to IBANs in FR"),
        (IBAN, None, "DE89370400440532013000", "37040044", "must be a BIC"),
        (PIX, "BR", "52998224725", None, "so that its type shows"),
        (PIX, "BR", "529.982.247-26", None, "not a valid CPF"),
        (PIX, "BR", "12ABC34501DE36", None, "not a valid CNPJ"),
        (PIX, "BR", "a" * 70 + "@example.com", None, "up to 77"),
        (PIX, "BR", "+254712345678", None, "mobile number in BR"),
        (MOBILE, "KE", "0202012345", None, "mobile number in KE"),
        (MOBILE, "KE", "0712345678 ext 9", None, "mobile number in KE"),
        (MOBILE, "KE", "7" * 10**6, None, "longer than 200"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_wrong_account_is_refused_without_being_repeated(method, country, account, bank_code, cause):
    with pytest.raises(CorridorError, match=cause) as refused:
        normalise(method, country, account, bank_code)
    assert account not in str(refused.value)
