"""A table's letters arrive as they were typed, or the user is told how they were read."""

import pytest

from orchestrator.errors import InputError
from orchestrator.inputs import load

WESTERN = ["Muñoz", "5 µm", "Müller", "café", "20 °C", "Größe", "São Paulo", "±3", "5 €", "BMW München"]
CHINESE = ["样本", "北京", "中文 007", "样本一"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
SAVED = [
    *((value, "cp1252") for value in WESTERN),
    *((value, "gbk") for value in CHINESE),
    *((value, encoding) for value in ("Wrocław 서울", "plain") for encoding in UNICODE),
]


def cities(table, **options):
    loaded = load({"executable": "x", "arguments": "$(city)"}, table=table, **options)
    return [row.params["city"] for row in loaded.rows], loaded.warnings


@pytest.mark.parametrize("plain_rows", [0, 20_000])
@pytest.mark.parametrize(("value", "encoding"), SAVED)
def test_the_encoding_is_found_however_late_the_first_accent_comes(write, value, encoding, plain_rows):
    text = "city,n\n" + "an ordinary town,1\n" * plain_rows + f"{value},2\n"
    values, warnings = cities(write("t.csv", text.encode(encoding)))
    assert values[-1] == value
    assert [repr(value) in warning for warning in warnings] == [True] * (encoding not in UNICODE)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("first", ["BMI", "MZ", "ID3", "GIF89a"])
def test_a_header_that_starts_like_a_binary_file_is_text(write, first, encoding):
    assert cities(write("t.csv", f"{first},city\n1,Köln\n".encode(encoding)))[0] == ["Köln"]


@pytest.mark.parametrize(
    ("names", "encoding"),
    [(["서울", "부산"], "euc-kr"), (["Wrocław", "Białystok"], "cp1250"), (["Москва", "Пермь"], "cp1251")],
)
def test_other_encodings_must_be_named_and_the_warning_says_so(write, names, encoding):
    table = write("t.csv", "city,n\n{},1\n{},2\n".format(*names).encode(encoding))
    assert cities(table, encoding=encoding) == (names, [])
    misread, [warning] = cities(table)
    assert repr(misread[0]) in warning
    assert "--encoding" in warning


def test_a_named_utf8_may_have_a_byte_order_mark(write):
    assert cities(write("t.csv", "city\nKöln\n".encode("utf-8-sig")), encoding="UTF8") == (["Köln"], [])


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("klingon", "no known encoding"), ("hex", "no known encoding"), ("utf-8", "is not utf-8 text")],
)
def test_a_wrong_name_is_refused(write, encoding, message):
    with pytest.raises(InputError, match=message):
        cities(write("t.csv", "city\nKöln\n".encode("cp1252")), encoding=encoding)


def test_an_encoding_needs_a_table():
    with pytest.raises(InputError, match="no --table"):
        cities(None, encoding="cp1250")
