"""A table's letters arrive as they were typed, or the table is refused."""

import pytest

from orchestrator.errors import InputError
from orchestrator.inputs import TableForm, load

OTHERS = [
    ("Muñoz", "cp1252"),
    ("5 €", "cp1252"),
    ("样本一", "gbk"),
    ("서울", "euc-kr"),
    ("Wrocław", "cp1250"),
]


def cities(table, **reading):
    loaded = load({"executable": "x", "arguments": "$(city)"}, table=table, reading=TableForm(**reading))
    return [row.params["city"] for row in loaded.rows]


@pytest.mark.parametrize("first", ["BMI", "编号"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_is_read_whatever_the_usual_encoding_is(write, encoding, first):
    table = write("t.csv", f"{first},city\n1,Wrocław 서울\ufffd\n".encode(encoding))
    assert cities(table) == cities(table, usual_encoding="gbk") == ["Wrocław 서울\ufffd"]


@pytest.mark.parametrize("plain_rows", [0, 20_000])
@pytest.mark.parametrize(("value", "encoding"), OTHERS)
def test_any_other_encoding_has_to_be_named_however_late_it_shows(write, value, encoding, plain_rows):
    table = write(
        "t.csv", ("city,n\r\n" + "an ordinary town,1\r\n" * plain_rows + f"{value},2\r\n").encode(encoding)
    )
    with pytest.raises(InputError, match=f"line {plain_rows + 2} is not UTF-8 .*--encoding gbk .* cp1252"):
        cities(table)
    assert cities(table, encoding=encoding)[-1] == cities(table, usual_encoding=encoding)[-1] == value


def test_a_named_utf8_may_have_a_byte_order_mark(write):
    assert cities(write("t.csv", "city\nKöln\n".encode("utf-8-sig")), encoding="UTF8") == ["Köln"]


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("klingon", "no known encoding"), ("hex", "no known encoding"), ("utf-8", "line 2 is not UTF-8 text")],
)
def test_a_wrong_name_is_refused(write, encoding, message):
    with pytest.raises(InputError, match=message):
        cities(write("t.csv", "city\nKöln\n".encode("cp1252")), encoding=encoding)


def test_an_encoding_needs_a_table():
    with pytest.raises(InputError, match="no --table"):
        cities(None, encoding="cp1250")
