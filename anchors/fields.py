"""What we can tell an anchor about a recipient, a sender or a transaction, under the names that it uses."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from anchors.interface import AnchorError, Method, NeedsInfo, NotReady, OrderRequest, Refused, Sender
from anchors.methods import choose
from anchors.values import Form

# By method, SEP-9's names for the account and for its bank. Polaris drops `clabe_number` unseen.
_SEP9 = {
    Method.CLABE: (("clabe_number", "bank_account_number"), "bank_number"),
    Method.NUBAN: (("bank_account_number",), "bank_number"),
    Method.IBAN: (("bank_account_number",), "bank_number"),
    Method.PIX: (("bank_account_number",), "bank_number"),
    Method.MOBILE_MONEY: (("mobile_money_number",), "mobile_money_provider"),
}
# Other names for the same two, sent only when they are asked for.
_ACCOUNT = ("dest", "account_number", "receiver_account_number", "receiver_bank_account")
_ACCOUNT_BY_METHOD = {
    Method.CLABE: ("clabe",),
    Method.NUBAN: ("nuban",),
    Method.IBAN: ("iban",),
    Method.PIX: ("pix_key",),
    Method.MOBILE_MONEY: ("mobile_number",),
}
_BANK = ("dest_extra", "bank_code", "routing_number", "receiver_routing_number", "bic")
_SAME_NAME = {"given_name": "first_name", "family_name": "last_name"}

# Any of these could send the money elsewhere. `mobile_number` can only for mobile money.
_ANY_ACCOUNT = frozenset(
    {*_ACCOUNT, "cbu_number", "cbu_alias", "crypto_address", "card.number", "card.token"}.union(
        *_ACCOUNT_BY_METHOD.values(), *(names for names, _ in _SEP9.values())
    )
    - {"mobile_number"}
)


@dataclass(frozen=True)
class Details:
    """Keyed by the anchor's names."""

    whose: str
    usual: Mapping[str, str] = field(repr=False)  # Sent without being asked for.
    known: Mapping[str, str] = field(repr=False)
    fixed: Collection[str]  # The destination, which the caller's fields cannot supply or change.
    our_names: Mapping[str, str]

    def answers(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self.known[name] for name in names if name in self.known}

    def fill(self, form: Form) -> dict[str, str]:
        if missing := [name for name, asked in form.items() if not asked.optional and name not in self.known]:
            raise self.lacking(missing)
        return self.answers(form)

    def lacking(self, names: Collection[str]) -> AnchorError:
        if fixed := sorted(name for name in names if name in self.fixed):
            return Refused(
                f"the anchor wants another {', '.join(fixed)}, and a payout's destination cannot change"
            )
        return NeedsInfo({self.whose: [self.our_names.get(name, name) for name in names]})


class Vocabulary:
    def __init__(self, field_names: Mapping[str, str]) -> None:
        self._theirs = dict(field_names)
        self._ours = {theirs: ours for ours, theirs in field_names.items()}

    def recipient(self, request: OrderRequest) -> Details:
        usual, other, fixed = _destination(request)
        given = self._given(request.recipient.fields, fixed)
        usual = _named(request.recipient.name, given) | usual
        return self._details("recipient", usual, other, fixed)

    def sender(self, sender: Sender | None) -> Details:
        usual = _named(sender.name, self._given(sender.fields, ())) if sender else {}
        return self._details("sender", usual, {}, ())

    def transaction(self, request: OrderRequest, form: Form, funding_method: str) -> Details:
        """Anchors from before SEP-12 ask here for the recipient's bank details too."""
        usual, other, fixed = _destination(request)
        recipient = request.recipient
        known = _named(recipient.name, self._given(recipient.fields, fixed)) | usual | other
        known |= dict.fromkeys(("account_name", "receiver_name"), recipient.name)
        rails = [str(each) for each in form["type"].choices] if "type" in form else []
        if rail := funding_method if funding_method in rails or not rails else choose(rails, request.method):
            known["type"] = rail
        return self._details("transaction", self._given(request.fields, fixed), known, fixed)

    def names_the_account(self, request: OrderRequest, names: Iterable[str]) -> bool:
        accounts = {*_SEP9[request.method][0], *_ACCOUNT, *_ACCOUNT_BY_METHOD[request.method]}
        return any(self._ours.get(name, name) in accounts for name in names)

    def _given(self, fields: Mapping[str, str], fixed: Collection[str]) -> dict[str, str]:
        ours = {self._ours.get(name, name): value for name, value in fields.items() if name not in fixed}
        return {name: value for name, value in ours.items() if value and name not in fixed}

    def _details(
        self, whose: str, usual: dict[str, str], other: dict[str, str], fixed: Collection[str]
    ) -> Details:
        known = other | usual
        known |= {alias: known[name] for alias, name in _SAME_NAME.items() if name in known}
        renamed = {self._theirs.get(name, name) for name in fixed}
        return Details(whose, self._renamed(usual), known | self._renamed(known), renamed, self._ours)

    def _renamed(self, values: dict[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in values.items() if name not in self._theirs}
        return kept | {theirs: values[ours] for ours, theirs in self._theirs.items() if ours in values}


def _destination(request: OrderRequest) -> tuple[dict[str, str], dict[str, str], frozenset[str]]:
    """It under SEP-9's names, it under other names, and every name that stands for a destination."""
    recipient, (accounts, bank) = request.recipient, _SEP9[request.method]
    usual = dict.fromkeys(accounts, recipient.account)
    other = dict.fromkeys((*_ACCOUNT, *_ACCOUNT_BY_METHOD[request.method]), recipient.account)
    if recipient.bank_code:
        usual[bank] = recipient.bank_code
        other |= dict.fromkeys(_BANK, recipient.bank_code)
    return usual, other, _ANY_ACCOUNT.union(usual, other)


def _named(name: str, given: dict[str, str]) -> dict[str, str]:
    """Splitting at the first space is a guess, so names that were given stand."""
    first, _, last = name.strip().partition(" ")
    guess = {"first_name": first, "last_name": last.strip() or first} if first else {}
    return guess | {usual: given[alias] for alias, usual in _SAME_NAME.items() if alias in given} | given


class Gaps:
    """Collects what holds an order up, so that the caller is asked for everything at once."""

    def __init__(self) -> None:
        self._missing: dict[str, list[str]] = {}
        self._wait: NotReady | None = None

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except NeedsInfo as needs:
            self._missing |= needs.missing
        except NotReady as wait:
            self._wait = wait

    def raise_any(self) -> None:
        if self._missing:
            raise NeedsInfo(self._missing)
        if self._wait:
            raise self._wait
