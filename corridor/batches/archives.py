"""A workbook's archive. Each part is measured before it is loaded, since a few bytes can cost much."""

from collections import Counter
from io import BytesIO
from typing import IO
from xml.parsers import expat
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from corridor.batches.sheets import MOST_UNPACKED_BYTES, Unreadable
from corridor.errors import TooLarge

_MOST_PARTS = 1000
_LONGEST_FORMAT = 255  # Excel's own.
# A record is a row or a shared text. One at a time is loaded, but all that is outside them stays loaded.
_MOST_RECORD_ELEMENTS = 20_000  # A row may be coloured in all 16,384 columns.
_MOST_RECORD_BYTES = 1_000_000
_MOST = {
    "XML elements": 10_000_000,  # Two or three to a cell.
    "rows and texts": 3_000_000,
    "XML elements of styles and the like": 300_000,
    "bytes of styles and the like": 10_000_000,
    "number formats": 1000,
    "sheets": 100,
}
_CHUNK_BYTES = 65_536


class Archive:
    """A part is judged by how it is read, as a workbook may give it any name."""

    def __init__(self, content: bytes) -> None:
        if content.count(b"PK\x01\x02") > _MOST_PARTS:  # Each entry of its directory begins so.
            raise TooLarge(f"the workbook has more than {_MOST_PARTS:,} parts")
        self._zip = ZipFile(BytesIO(content))
        self._opened: set[str] = set()
        self._spent: Counter[str] = Counter()
        parts = self._zip.infolist()
        # With these two, and when read by length, no more than a part declares is ever unpacked.
        if any(each.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for each in parts):
            raise Unreadable("the workbook is packed in a way that Excel does not use: save it again")
        if sum(each.file_size for each in parts) > MOST_UNPACKED_BYTES:
            raise TooLarge(f"the workbook unpacks to more than {MOST_UNPACKED_BYTES:,} bytes")

    def read(self, name: str) -> bytes:
        with self.open(name, record=None) as part:
            return part.read(self._zip.getinfo(name).file_size)

    def open(self, name: str, *, record: str | None) -> IO[bytes]:
        """`record` is the tag of the elements that the caller lets go of, one by one."""
        if name in self._opened:
            raise Unreadable("the workbook is damaged, as two of its sheets or parts are one: save it again")
        self._opened.add(name)
        with self._zip.open(name) as part:
            _Measure(self._spent, record).take(part)
        return self._zip.open(name)


class _Measure:
    def __init__(self, spent: Counter[str], record: str | None) -> None:
        self._spent, self._record = spent, record and record.removeprefix("{")
        self._depth = self._elements = 0  # Within the record that is open.
        self._since = 0  # Where that began, or else up to where bytes have been counted.
        self._in_formats = False
        self._parser = expat.ParserCreate(namespace_separator="}")
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.StartDoctypeDeclHandler = self._refuse_entities

    def take(self, part: IO[bytes]) -> None:
        while chunk := part.read(_CHUNK_BYTES):
            self._parser.Parse(chunk)
            if self._depth:
                self._check_record(part.tell())
            else:
                self._count_other_bytes(part.tell())
            for what, most in _MOST.items():
                if self._spent[what] > most:
                    raise TooLarge(
                        f"the workbook has more than {most:,} {what}: copy the payouts to a new one, "
                        "or split it"
                    )

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if self._depth:
            self._depth += 1
            self._elements += 1
        elif tag == self._record:
            self._count_other_bytes(self._parser.CurrentByteIndex)
            self._depth = self._elements = 1
        else:
            self._spent.update(["XML elements", "XML elements of styles and the like"])
            name = tag.rpartition("}")[2]
            self._spent["sheets"] += name == "sheet"
            self._spent["number formats"] += name == "numFmt" and self._in_formats
            self._in_formats |= name == "numFmts"
            # Before the library's own patterns, which take the square of its length, are let at it.
            if len(attributes.get("formatCode", "")) > _LONGEST_FORMAT:
                raise TooLarge(f"the workbook has a number format of more than {_LONGEST_FORMAT} characters")

    def _end(self, tag: str) -> None:
        if not self._depth:
            self._in_formats &= not tag.endswith("numFmts")
            return
        self._depth -= 1
        if not self._depth:
            self._check_record(end := self._parser.CurrentByteIndex)
            self._since = end + len("</row>")  # Or a million closing tags would count as something else.
            self._spent["XML elements"] += self._elements
            self._spent["rows and texts"] += 1

    def _check_record(self, position: int) -> None:
        if self._elements > _MOST_RECORD_ELEMENTS or position - self._since > _MOST_RECORD_BYTES:
            raise TooLarge(
                f"a row or a text of the workbook has more than {_MOST_RECORD_ELEMENTS:,} XML elements "
                f"or {_MOST_RECORD_BYTES:,} bytes"
            )

    def _count_other_bytes(self, position: int) -> None:
        self._spent["bytes of styles and the like"] += max(position - self._since, 0)
        self._since = position

    def _refuse_entities(self, *_: object) -> None:
        raise Unreadable("the workbook declares a document type, which Excel never does: save it again")
