"""What a payout says about people. It is kept sealed, and out of the saga's journal."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import orjson

from anchors import Recipient, Sender
from corridor.errors import CorridorError
from corridor.lookups import Lookups
from corridor.payouts.sealing import Seal
from corridor.text import one_line

MOST_FIELDS = 50
MOST_FILE_TEXT = 20_000_000
_LONGEST_TEXT = 1000
_FILE = re.compile(r"data:[a-z]+/[a-zA-Z0-9.+-]+;base64,[A-Za-z0-9+/=]+")

_READ = "select details from payouts where id = (q #>> '{}')::uuid"


@dataclass(frozen=True)
class Details:
    recipient: Recipient
    sender: Sender  # Without a name, it is the customer.
    transaction: Mapping[str, str] = field(repr=False)
    metadata: Mapping[str, str] = field(repr=False)

    def redact(self, said: str) -> str:
        """An anchor's words may quote these, and would be stored unsealed."""
        people = self.recipient, self.sender
        values = [self.recipient.account, *(each.name for each in people), *self.transaction.values()]
        values += [value for each in people for value in each.fields.values()]
        telling = sorted((each for each in values if 3 < len(each) <= _LONGEST_TEXT), key=len, reverse=True)
        patterns = [f"(?i:{re.escape(each)})" for each in telling]
        # A name's parts too, but only as names are written: in small letters, many are ordinary words.
        parts = [part for each in people for part in each.name.split() if len(part) > 2]
        patterns += [
            rf"\b{re.escape(form)}\b" for part in parts for form in (part, part.upper(), part.title())
        ]
        return re.sub("|".join(patterns) or "(?!)", "***", said)


class DetailsStore:
    def __init__(self, lookups: Lookups, seal: Seal) -> None:
        self._lookups = lookups
        self._seal = seal

    async def of(self, payout_id: str) -> Details:
        return self.opened(payout_id, await self._lookups.ask(_READ, payout_id))

    def sealed(self, payout_id: str, details: Details) -> str:
        return self._seal.close(payout_id, orjson.dumps(details))

    def opened(self, payout_id: str, stored: str) -> Details:
        values = orjson.loads(self._seal.open(payout_id, stored))
        return Details(
            **values | {"recipient": Recipient(**values["recipient"]), "sender": Sender(**values["sender"])}
        )


def typed_fields(typed: Mapping[str, str], whose: str, *, with_files: bool = True) -> dict[str, str]:
    if not typed:
        return {}
    if len(typed) > MOST_FIELDS:
        raise CorridorError(f"{whose} can have at most {MOST_FIELDS} fields")
    if not all(re.fullmatch(r"[\w.-]{1,64}", name) for name in typed):
        raise CorridorError(f"a field of {whose} must be named with up to 64 letters, digits and . _ -")
    files = {
        name: value
        for name, value in typed.items()
        if with_files and _FILE.fullmatch(value[: MOST_FILE_TEXT + 1])
    }
    if sum(map(len, files.values())) > MOST_FILE_TEXT:
        raise CorridorError(f"the files of {whose} can take up at most {MOST_FILE_TEXT} characters in base64")
    return {
        name: files.get(name) or one_line(typed[name], f"the field {name} of {whose}", most=_LONGEST_TEXT)
        for name in sorted(typed)
    }
