import pytest

from corridor import settings
from corridor.errors import CorridorError
from ledger import UNIT

GOOD = f"""
horizon_url = "http://127.0.0.1:1"
lease_seconds = 10
[assets]
USDC = "G{"A" * 55}"
[anchors.one]
home_domain = "anchor.example"
[routes.mxn]
asset = "USDC"
currency = "MXN"
anchor = "one"
fee = "2"
"""


def load(home, content):
    (home / "corridor.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return settings.load(home)


def test_a_file_saved_on_windows_reads_like_any_other(tmp_path):
    assert load(tmp_path, "\ufeff" + GOOD.replace("\n", "\r\n")) == load(tmp_path, GOOD)
    assert load(tmp_path, GOOD).routes["mxn"].fee == 2 * UNIT


def test_variables_win_over_the_file_unless_they_are_shut_out(tmp_path, monkeypatch):
    monkeypatch.setenv("CORRIDOR_LEASE_SECONDS", "3")
    assert load(tmp_path, GOOD).lease_seconds == 3
    assert settings.load(tmp_path, environment=False).lease_seconds == 10


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GOOD + "fee = ", r"corridor.toml is not valid TOML: .*(line|end of document)"),
        (GOOD.encode("utf-16"), "not UTF-8"),
        ("a = " + "[" * 100_000, "not valid TOML"),
        ("#" * 1_000_001, "larger than"),
        (GOOD.replace('"2"', "0.1"), "routes.mxn.fee: write an amount in quotes"),
        (GOOD.replace('"2"', '"2,50"'), "routes.mxn.fee: amount '2,50' is not"),
        (GOOD.replace("fee", "fees"), "routes.mxn.fees: there is no such setting"),
        (GOOD.replace('anchor = "one"', 'anchor = "two"'), "route mxn names the anchor 'two'"),
        (GOOD.replace('anchor = "one"', ""), "routes.mxn.anchor: Field required"),
        (GOOD.replace('"one"', "[]"), "routes.mxn.anchor: .*at least 1"),
        (GOOD.replace("MXN", "PHP"), "routes.mxn.method: Field required"),
        (GOOD.replace('"MXN"', '"GHS"\nmethod = "mobile_money"'), "needs its country"),
        (GOOD + "fee_percent = 0.5", "fee_percent: write an amount in quotes"),
        (GOOD.replace("home_domain", 'adapter = "a:B"\nhome_domain'), "either home_domain or adapter"),
        (
            f'network_passphrase = "{settings.PUBLIC_NETWORK}"\nenvelope_seconds = 5{GOOD}',
            "cannot be changed",
        ),
        (GOOD.replace("http://", ""), "horizon_url: it must be an http"),
        (GOOD.replace("= 10", "= 0"), "lease_seconds: Input should be greater than 0"),
        (
            f'network_passphrase = "{settings.PUBLIC_NETWORK}"{GOOD}leaves_hub = true',
            "refused on the public network",
        ),
    ],
    ids=range(18),
)
def test_a_broken_file_is_named_with_its_cause(tmp_path, content, cause):
    with pytest.raises(CorridorError, match=cause):
        load(tmp_path, content)


def test_a_bad_variable_is_named_and_not_quoted(tmp_path, monkeypatch):
    monkeypatch.setenv("CORRIDOR_HASH_KEY", "hunter2")
    with pytest.raises(CorridorError, match=r"^CORRIDOR_HASH_KEY: ") as refusal:
        load(tmp_path, GOOD)
    assert "hunter2" not in str(refusal.value)


def test_an_adapters_secret_options_can_stand_in_the_secrets_file(tmp_path):
    (tmp_path / "secrets.toml").write_text('[anchors.one.options]\napi_key = "hunter2"')
    loaded = load(
        tmp_path, GOOD.replace('home_domain = "anchor.example"', 'adapter = "a:B"\noptions = { url = "u" }')
    )
    assert loaded.anchors["one"].options == {"url": "u", "api_key": "hunter2"}
    assert "hunter2" not in repr(loaded)
