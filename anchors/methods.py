"""Which of an anchor's payout rails suits a method. The SEPs leave their names to the anchor."""

import re
from collections.abc import Collection

from anchors.interface import Method

_BANK = ("bank", "wire", "swift")
_WORDS = {  # The best first.
    Method.CLABE: ("spei", "clabe", *_BANK),
    Method.NUBAN: ("nibss", "nip", "nuban", *_BANK),
    Method.IBAN: ("sepa", "iban", *_BANK),
    Method.PIX: ("pix", "bank"),
    Method.MOBILE_MONEY: ("mobile", "momo", "mpesa", "pesa"),
}
_KNOWN = {"cash", "crypto", "card", "bill", "ach"}.union(*_WORDS.values())


def choose(offered: Collection[str], method: Method) -> str | None:
    """None if nothing suits. A lone offer is taken, unless its name says that it is another kind."""
    words = {name: set(re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)) for name in offered}
    words = {name: {word.lower() for word in each} for name, each in words.items()}
    for wanted in _WORDS[method]:
        for name in offered:
            if wanted in words[name]:
                return name
    return next((name for name in offered if len(offered) == 1 and not words[name] & _KNOWN), None)


def usual_name(method: Method) -> str:
    return "mobile_money" if method is Method.MOBILE_MONEY else "bank_account"
