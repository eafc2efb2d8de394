"""Files as people save them are read like a clean one, and any doubt is refused where it is."""

import re
from datetime import date
from decimal import Decimal
from io import BytesIO
from zipfile import ZipFile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.styles import Font
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from corridor.batches import archives, reading, sheets
from corridor.batches.reading import read_file
from corridor.errors import TooLarge
from tests.corridor.batches.files import CLABE, HEADER, file_of, line, rewritten, workbook

NAMES = HEADER.split(",")
FIRST = ["k1", "acme", "mxn", 1234.5, "José Muñoz", CLABE, None]
SECOND = ["002", "acme", "ngn", 7, "Obi, Ada", "0000014579", "011"]
CLEAN = f'{HEADER}\nk1,acme,mxn,1234.50,José Muñoz,{CLABE},\n002,acme,ngn,7,"Obi, Ada",0000014579,011\n'
EUROPEAN = f"{';'.join(NAMES)}\r\nk1;acme;mxn;1.234,50;José Muñoz;{CLABE};\r\n"
EUROPEAN += "002;acme;ngn;7,00;Obi, Ada;0000014579;011"


def sheet_with(*, value=None, at=None, change=lambda sheet: None, **looks):
    def changed(sheet):
        if value is not None:
            sheet[at] = value
        for name, look in looks.items():
            setattr(sheet[at], name, look)
        change(sheet)

    return workbook(NAMES, FIRST, SECOND, change=changed)


def with_notes(*row):
    return sheet_with(change=lambda sheet: sheet.parent.create_sheet("Other", 0).append(row))


def with_shared_text(text):
    """As Excel saves it: the first name is in a table of its own."""
    cell = b'<c r="E2" t="s"><v>0</v></c>'
    content = rewritten(sheet_with(), lambda xml: re.sub(rb'<c r="E2".*?</c>', cell, xml))
    listing = f'<Override PartName="/texts" ContentType="{SHARED_STRINGS}"/></Types>'.encode()
    saved = BytesIO(rewritten(content, lambda xml: xml.replace(b"</Types>", listing), "Types].xml"))
    with ZipFile(saved, "a") as archive:
        archive.writestr("texts", f'<sst xmlns="{SHEET_MAIN_NS}"><si>{text}</si></sst>')
    return saved.getvalue()


SAME = {
    "clean": (CLEAN, 2),
    "byte-order mark": ("\ufeff" + CLEAN, 2),
    "semicolons and decimal commas": (EUROPEAN, 2),
    "Excel's hint, which it does not show": ("sep=;\r\n" + EUROPEAN, 2),
    "tabs": (EUROPEAN.replace(";", "\t"), 2),
    "carriage returns": (CLEAN.replace("\n", "\r"), 2),
    "other header case": (CLEAN.replace(HEADER, " Key,CUSTOMER,Route ,Amount,Name,Account,Bank Code"), 2),
    "title and blank rows": ('"January,\nfinal",,\n\n' + CLEAN.replace("\n", "\n,,, ,\n", 1) + "\n\n", 5),
    "trailing commas": (CLEAN.replace("\n", ",,\n"), 2),
    "two files joined": (CLEAN + "\ufeff" + HEADER, 2),
    "zeros kept by a trick": (CLEAN.replace("0000014579", '="0000014579"').replace(",011", ",'011"), 2),
    "pasted with padding": (CLEAN.replace(CLABE, f"\u202a{CLABE}\xa0").replace("1234.50", "1\u202f234.5"), 2),
    "workbook": (sheet_with(), 2),
    "workbook with a title": (
        workbook(["January"], [], *([None, *each] for each in (NAMES, FIRST, SECOND))),
        4,
    ),
    "zeros shown by a format": (sheet_with(at="F3", value=14579, number_format="0000000000"), 2),
    "binary noise": (sheet_with(at="D3", value=7.000000000000001, number_format="#,##0.00_);(#,##0.00)"), 2),
    "line break in a cell": (sheet_with(at="E3", value="Obi, Ada_x000D_\n"), 2),
    "sheet of notes": (with_notes("Ask finance"), 2),
    "formula with its value": (
        rewritten(sheet_with(), lambda xml: xml.replace(b"<v>7</v>", b"<f>3+4</f><v>7</v>")),
        2,
    ),
    "shared text": (with_shared_text("<r><t>José </t></r><r><t>Muñoz</t></r>"), 2),
    "no styles": (rewritten(sheet_with(), lambda xml: b"<styleSheet/>", "styles.xml"), 2),
    "wrong dimension": (rewritten(sheet_with(), lambda xml: xml.replace(b'"A1:G3"', b'"A1:B2"')), 2),
}


@pytest.mark.parametrize(("content", "first_row"), SAME.values(), ids=SAME)
def test_the_same_payouts_however_the_file_was_saved(content, first_row):
    read = read_file(content.encode() if isinstance(content, str) else content)
    assert read.errors == []
    assert [row.number for row in read.rows] == [first_row, first_row + 1]
    assert [
        [it.key, it.customer, it.route, Decimal(it.amount), it.name, it.account, it.bank_code or None]
        for it in read.rows
    ] == [FIRST, SECOND]


def hide_row(sheet):
    sheet.row_dimensions[3].hidden = True


IN_DOUBT = [
    (file_of(line("k", '"1,234"')), 2, "amount", "write 1234, or 1.2340"),
    (file_of(line("j", "9.50"), line("k", "1.234")), 3, "amount", "decimal mark or a thousands mark"),
    *(
        (file_of(line("k", it)), 2, "amount", "not a positive amount")
        for it in ("-5", "(5)", "1.2.3", "12 34", ".")
    ),
    (file_of(line("k", "1.2E+03")), 2, "amount", "scientific"),
    (file_of(line("k", "")), 2, "amount", "empty"),
    (file_of(line("k", account="7.23123E+17")), 2, "account", "scientific"),
    (file_of(line("k", account="123456789.0")), 2, "account", "leading zeros"),
    (file_of(line("k", account="723123456682660000")), 2, "account", "rounded"),
    (file_of(line("k", bank_code="11.0")), 2, "bank_code", "leading zeros"),
    (file_of(line("1.0E+15")), 2, "key", "scientific"),
    (file_of(line("k", name="#N/A")), 2, "name", "error #N/A"),
    (file_of(line("é"), "", line("e\u0301")), 4, "key", "row 2 has the same key"),
    (file_of(line("k"), "Total,,,10"), 3, None, "a total"),
    (file_of(line("k", bank_code="011,x")), 2, None, "more cells"),
    (
        file_of(f"k,acme,mxn,Ada,{CLABE},10,50,", header="key,customer,route,name,account,amount,note"),
        2,
        None,
        "split",
    ),
    (file_of(line("k"), line("j", name='"Ada'), line("i")), 3, None, "quotation mark"),
    (file_of(HEADER, line("k"), header=line("j")), 1, None, "above the header"),
    (file_of(line("k"), HEADER.replace("key,customer", "customer,key")), 3, None, "second header"),
    (file_of(line("k"), header=HEADER + ",Amount"), 1, "amount", "two such columns"),
    (file_of(line("k"), header=HEADER + ",Amount (MXN)"), 1, "amount mxn", "may bear on"),
    (file_of(line("k"), header=HEADER + ",Paid?"), 1, "paid", "may bear on"),
    (file_of(line("k"), header=HEADER + ",sendr"), 1, "sendr", "may bear on"),
    (file_of(line("k"), header=HEADER.replace("route", "way")), 1, "route", "missing"),
    (file_of(), None, None, "no rows"),
    (b"", None, None, "no header"),
    *((CLEAN.encode(it), None, None, "CSV UTF-8") for it in ("cp1252", "utf-16", "utf-16-le")),
    (b"\xd0\xcf\x11\xe0 and so on", None, None, ".xls"),
    (sheet_with()[:900], None, None, "damaged"),
    (sheet_with(at="F2", value=int(CLABE)), 2, "account", "15 digits"),
    (sheet_with(at="F2", value=date(2027, 1, 2)), 2, "account", "date"),
    (sheet_with(at="G3", value=90267), 3, "bank_code", "without its zero"),
    (sheet_with(at="A2", value=1.1), 2, "key", "fraction"),
    (sheet_with(at="D2", value="=1+1"), 2, "amount", "formula"),
    (sheet_with(at="D2", value=33.333, number_format="0.00"), 2, "amount", "shows 2 decimal places"),
    *(
        (sheet_with(at="D3", number_format=it), 3, "amount", "another number")
        for it in (
            *("0%", "#,##0,", '0.0,,"M"', r"0\.00", '"-"0.00', "(0)", '0"000"', "0*0", "0.0E+00", "# ?/?"),
            *('"USD"', ";0", "[<5]0;0,", "0 00", "[$" * 127),
        )
    ),
    (sheet_with(at="D3", value="7", number_format='"₦"@'), 3, "amount", "other text"),
    (sheet_with(at="E3", font=Font(strike=True)), 3, "name", "struck out"),
    (sheet_with(at="A1048576", value="stray"), 1_048_576, None, "or a note"),
    (sheet_with(change=hide_row), 3, None, "hidden"),
    (
        rewritten(sheet_with(), lambda xml: xml.replace(b'<row r="3"', b'<row r="3" ht="0"')),
        3,
        None,
        "hidden",
    ),
    (file_of(line("k", '"100\n200"')), 2, "amount", "several lines"),
    (sheet_with(change=lambda sheet: sheet.merge_cells("G2:G3")), 2, "bank_code", "merged"),
    (with_shared_text(f"<t>{' ' * 2000}Ada</t>"), 2, "name", "more than 1,000 characters"),
    (with_notes(*NAMES), None, None, "may both hold payouts"),
    (with_notes(*SECOND), None, None, "may both hold payouts"),
]


@pytest.mark.parametrize(("content", "row", "column", "cause"), IN_DOUBT, ids=[each[3] for each in IN_DOUBT])
def test_a_doubt_is_refused_with_its_row_column_and_cause(content, row, column, cause):
    (error,) = read_file(content).errors
    assert (error.row, error.column) == (row, column)
    assert cause in error.message


def test_what_is_passed_over_gets_a_warning():
    rows = line("a"), line("b"), line("c", account="723123456682660000")
    read = read_file(file_of(*rows, header=HEADER + ",Notes"))
    assert (read.errors, [each[:2] for each in read.warnings]) == ([], [(1, "notes"), (4, "account")])
    assert "'Other' is not read" in read_file(with_notes("Ask finance")).warnings[0].message


@pytest.mark.parametrize(
    ("look", "currency"),
    [
        *((f'"{it}"#,##0.00', it) for it in ("$", "N", "R", "Rs.", "S/")),
        *((f'#,##0.00\\ "{it}"', it) for it in ("kr", "zł", "K", "US$")),
        *((f"[${it}-468] 0.0", it) for it in ("€", "₵", "₩", "R", "GH₵")),
        *((it, "") for it in ("[Red]0.0", "[$-409]0.0", "# ##0.00", "+0.0", "@", BUILTIN_FORMATS[43])),
        ("[$MXN] 0.0", "MXN"),
        ("[$$-409]0.0", "$"),
        ("[$$-80A]0.0", "$[80A]"),
        (BUILTIN_FORMATS[44], "$"),
        ('"$"0.0" MXN"', "$ MXN"),
        ('"a;b"0.0', "a;b"),
        ("General\\ \\k\\r", "kr"),
    ],
)
def test_the_currency_that_a_format_shows_is_kept(look, currency):
    assert read_file(sheet_with(at="D2", number_format=look)).rows[0].currency == currency


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(0, 10**13), st.sampled_from([",.", ".,", " ,", "'.", " ."]), st.booleans())
def test_an_amount_with_cents_is_read_exactly_in_any_convention(cents, marks, grouped):
    whole = f"{cents // 100:,}".replace(",", marks[0] if grouped else "")
    (row,) = read_file(file_of(line("k", f'"{whole}{marks[1]}{cents % 100:02}"'))).rows
    assert Decimal(row.amount) * 100 == cents


@pytest.mark.parametrize("sign", ["(₦)", "€", "($)", "%", "(#)", "(?)", "(NGN)"])
def test_a_sign_in_the_amounts_heading_is_not_dropped(sign):
    read = read_file(file_of(line("k"), header=HEADER.replace("amount", f"Amount {sign}")))
    assert (read.rows, "route's asset" in read.errors[0].message) == ([], True)
    plain = HEADER.replace("amount", "Amount*:").replace("account", "Account #")
    assert read_file(file_of(line("k"), header=plain)).errors == []


@pytest.mark.parametrize(
    ("content", "row"),
    [
        (file_of(line("a") + ',"', line("b") + ',"', line("c"), header=HEADER + ",notes"), 2),
        (file_of(line("a") + ',"rent', line("b"), line("c") + ',55"', header=HEADER + ",notes"), 2),
        (file_of(line("a", name='"Ana'), line("b", name='Bo"')), 2),
        (file_of('",' + line("a"), '",' + line("b"), header="notes," + HEADER), 2),
        (file_of(line("a") + ',55"', line("b"), header=HEADER + ',"notes'), 1),
        (file_of(line("a") + ',"', line("b") + ',"', header=HEADER + ",notes").replace(b",", b";"), 2),
        (workbook([*NAMES, "notes"], [*FIRST, "\n".join(["rent", *map(line, range(30))])]), 2),
    ],
    ids=["ditto", "inches", "names", "first column", "header", "semicolons", "saved as a workbook"],
)
def test_rows_between_two_stray_quotation_marks_are_not_dropped(content, row):
    assert [it.row for it in read_file(content).errors if "stray quotation" in it.message] == [row]


def test_an_address_may_have_several_lines():
    address = '"Flat 2, 14 Marina,\nLagos Island, Lagos, Nigeria"'
    read = read_file(file_of(f"{address},{line('a')},{address}", header=f"from,{HEADER},to"))
    assert (read.errors, len(read.rows)) == ([], 1)


@pytest.mark.parametrize(
    ("columns", "cells", "amount"),
    [
        *(
            ("amount,notes,more", it, None)
            for it in ("1,250.00", "1,250,000", "10,50", "$1,250.00", "1,250 USD", "1 250,5", "1,250,rent")
        ),
        ("amount,bank_code", "50,011", None),
        ("amount,bank_code", "50.00,011", "50.00"),
        ("amount,notes", '"1,250.00",12', "1250.00"),
        ("amount,notes", "50,3 chairs and a table", "50.0"),
        ("amount,notes", "50", "50.0"),
    ],
)
def test_an_amount_that_a_comma_may_have_split_is_refused_at_any_row_length(columns, cells, amount):
    read = read_file(
        file_of(f"k,acme,mxn,Ada,{CLABE},{cells}", header=f"key,customer,route,name,account,{columns}")
    )
    assert [it.amount for it in read.rows] == ([amount] if amount else [])
    assert ["split its amount" in it.message for it in read.errors] == ([] if amount else [True])


def listed(times):
    return rewritten(
        sheet_with(), lambda xml: re.sub(rb"<sheet .*?/>", rb"\g<0>" * times, xml), "workbook.xml"
    )


def test_what_would_cost_much_to_load_is_refused_first(monkeypatch):
    def with_more(before, more, part="sheet1.xml"):
        return rewritten(sheet_with(), lambda xml: xml.replace(before, more + before, 1), part)

    monkeypatch.setattr("corridor.batches.workbooks._lines", None)  # No row may be loaded.
    monkeypatch.setitem(archives._MOST, "XML elements of styles and the like", 5000)
    monkeypatch.setitem(archives._MOST, "rows and texts", 5000)
    formats = b"<numFmts>" + b'<numFmt numFmtId="200" formatCode="0"/>' * 1001 + b"</numFmts>"
    for content, cause in [
        (with_more(b"</row>", b"<c/>" * 20_000), "a row or a text"),
        (with_more(b"</row>", b"<c>" + b"<row/>" * 20_000 + b"</c>"), "a row or a text"),
        (with_more(b"</row>", b'<c x="' + b"x" * 1_000_000 + b'"/>'), "a row or a text"),
        (with_more(b"</sheetData>", b"<c/>" * 5000), "elements of styles and the like"),
        (with_more(b"</sheetData>", b" " * 10_000_000), "bytes of styles and the like"),
        (with_more(b"</sheetData>", b'<row r="3"/>' * 5000), "rows and texts"),
        (with_more(b"<fonts", formats, "styles.xml"), "1,000 number formats"),
        (sheet_with(at="D2", number_format="[$" * 128), "255 characters"),
        (with_shared_text("<r/>" * 20_000), "a row or a text"),
        (listed(101), "100 sheets"),
    ]:
        with pytest.raises(TooLarge, match=cause):
            read_file(content)
    for content, cause in [
        (listed(2), "two of its sheets"),
        (with_more(b"<worksheet", b'<!DOCTYPE x [<!ENTITY a "b">]>'), "document type"),
    ]:
        assert cause in read_file(content).errors[0].message


def test_limits(monkeypatch):
    def far_away(xml):
        return xml.replace(b'<row r="3"', b'<row r="999999999"')

    monkeypatch.setattr(reading, "MOST_ROWS", 2)
    monkeypatch.setattr(archives, "MOST_UNPACKED_BYTES", 1_000_000)
    monkeypatch.setitem(archives._MOST, "XML elements", 10_000)
    for content, cause in [
        (b" " * (sheets.MOST_BYTES + 1), "50,000,000 bytes"),
        (file_of(*map(line, "abc")), "2 rows"),
        (file_of("," * 200_000), "100,000 characters"),
        (sheet_with(at="XFD1048576", value=1), "beyond the first 200 columns"),
        (rewritten(sheet_with(), far_away), "past row 1,048,576"),
        (rewritten(sheet_with(), lambda xml: xml + b" " * 1_000_000), "unpacks"),
        (rewritten(sheet_with(), lambda xml: xml.replace(b"</row>", b"<c/>" * 5000 + b"</row>")), "elements"),
    ]:
        with pytest.raises(TooLarge, match=cause):
            read_file(content)


@pytest.mark.parametrize(
    ("title", "currency"),
    [
        ("Payouts in January, MXN route", ""),
        ("Payroll (amounts in NGN)", "NGN"),
        ("Figures are in thousands.", "thousands"),
    ],
)
def test_a_title_that_says_what_the_amounts_are_in_holds_for_every_row(title, currency):
    assert [row.currency for row in read_file(f"{title}\n{CLEAN}".encode()).rows] == [currency] * 2
