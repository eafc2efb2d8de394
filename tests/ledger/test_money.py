import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger import MAX_AMOUNT, InvalidAmount, format_amount, parse_amount


@pytest.mark.parametrize(
    ("typed", "units"),
    [
        ("1", 10_000_000),
        ("1.0000001", 10_000_001),
        (" 0.50\n", 5_000_000),
        ("2.500000000", 25_000_000),
        ("922337203685.4775807", MAX_AMOUNT),
    ],
)
def test_an_amount_is_read_exactly(typed, units):
    assert parse_amount(typed) == units


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("1.00000001", "more than 7 decimal places"),
        ("922337203685.4775808", "above Stellar's maximum"),
        *(
            (each, "not a plain positive decimal")
            for each in ["", "-1", "1e3", "1,000", "NaN", "1_0", "١٢", "9" * 5000]
        ),
    ],
)
def test_a_doubtful_amount_is_refused_with_its_cause(typed, cause):
    with pytest.raises(InvalidAmount, match=cause):
        parse_amount(typed)


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, MAX_AMOUNT))
def test_what_is_printed_reads_back(units):
    assert parse_amount(format_amount(units)) == units


def test_a_negative_amount_below_one_keeps_its_sign():
    assert format_amount(-5) == "-0.0000005"
