"""How the deny list knows a name or an account: by a keyed hash of its plainest form."""

import re
import unicodedata

from corridor.identities import Identities

_NOT_LETTERS = re.compile(r"[\W_]+")
_ACCENTS_AND_APOSTROPHES = re.compile("[\u0300-\u036f'\u2019]")


def name_mark(identities: Identities, name: str) -> str:
    """Whatever its case, accents, punctuation and order of words."""
    plain = _ACCENTS_AND_APOSTROPHES.sub("", unicodedata.normalize("NFKD", name).casefold())
    return identities.digest("denied name", sorted(_NOT_LETTERS.sub(" ", plain).split()))[:16].hex()


def account_mark(identities: Identities, normalised: str) -> str:
    """Without the bank code, of which one bank can have several."""
    return identities.digest("denied account", normalised)[:16].hex()
