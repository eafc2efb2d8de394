"""Payout files to test with."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from openpyxl import Workbook

CLABE = "723123456682660854"
HEADER = "key,customer,route,amount,name,account,bank_code"


def line(
    key, amount="10", *, customer="acme", route="mxn", name="Private Person", account=CLABE, bank_code=""
):
    return ",".join(map(str, [key, customer, route, amount, name, account, bank_code]))


def file_of(*lines, header=HEADER):
    return "\n".join([header, *lines, ""]).encode()


def workbook(*rows, change=lambda sheet: None):
    book, saved = Workbook(), BytesIO()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(saved)
    return saved.getvalue()


def rewritten(content, change, part="sheet1.xml"):
    """A workbook whose sheet's XML, or another part's, has gone through `change`."""
    saved = BytesIO()
    with ZipFile(BytesIO(content)) as old, ZipFile(saved, "w", ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(part) else old.read(name))
    return saved.getvalue()
