"""Tables as people save them, and grids."""

import datetime
import json
import subprocess

import openpyxl
import pytest

from orchestrator.condor.language.expansion import expand_item
from orchestrator.errors import InputError
from orchestrator.inputs import TableForm, load

COMMANDS = {"executable": "x", "arguments": "$(name) $(mass)"}
CLEAN = [{"name": "样本, 一", "mass": "007"}, {"name": "b", "mass": "1.10"}]
CSV = 'name,mass\n"样本, 一",007\nb,1.10\n'


def params(commands=COMMANDS, **options):
    return [row.params for row in load(commands, **options).rows]


SAVED = {
    "plain": CSV,
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "utf-16 without a mark": CSV.encode("utf-16-le"),
    "crlf": CSV.replace("\n", "\r\n"),
    "semicolons": "name;mass\n样本, 一;007\nb;1.10",
    "tabs": "name\tmass\n样本, 一\t007\nb\t1.10\n",
    "excel's hint": "sep=|\nname|mass\n样本, 一|007\nb|1.10\n",
    "blank rows": '\nname,mass\n\n"样本, 一",007\n,\nb,1.10\n \n',
    "title": "Scan of March, second try\n\n" + CSV,
    "padded title": "Scan,\n" + CSV,
    "untidy header": CSV.replace("name,mass", " Name ,MASS"),
    "typed by hand": 'name, mass\n"样本, 一", 007\nb, 1.10\n',
    "numpy's header": "# " + CSV,
    "pandas index": ',name,mass\n0,"样本, 一",007\n1,b,1.10\n',
    "last separator": CSV.replace("\n", ",\n"),
    "json": '[{"name": "样本, 一", "mass": "007"}, {"mass": 1.10, "name": "b"}]',
    "json lines": "\n\n".join(map(json.dumps, CLEAN)),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_clean_result(write, form):
    assert params(table=write("t.txt", SAVED[form])) == CLEAN


def test_a_single_column_is_not_split(write):
    assert params(table=write("t.csv", "name\na,b\nc;d\n")) == [{"name": "a,b"}, {"name": "c;d"}]


def test_a_single_columns_quoted_empty_value_is_an_item(write):
    assert params(table=write("t.csv", 'name\n""\n\na\n""\n')) == [{"name": name} for name in ("", "a", "")]


def test_values_cannot_join_into_a_match_time_macro():
    loaded = load({"arguments": "$(a)$(b)"}, table=[{"a": "$", "b": "$(Arch)"}])
    with pytest.raises(InputError, match="cannot carry"):
        expand_item(loaded.description, 0, next(loaded.rows), ["arguments"], first_cluster=1)


@pytest.mark.parametrize(
    ("rows", "cell"),
    [
        ("a;1\nb;2\nTotal;3", "row 4, column name: 'Total'"),
        ("a;1\nb;2\n合计;3\nmean;1.5", "row 4, column name: '合计'"),
        ("a;1.5\nb;2\n;3.5", "row 4, column mass: '3.5'"),
        (";GeV\na;1\nb;2", "row 2, column mass: 'GeV'"),
        ("-;[kg]\na;1", r"row 2, column mass: '\[kg\]'"),
        ("a;1\nb;NA\nc;4\nTotal events;5", "row 5, column name: 'Total events'"),
        ("a;10\nb;20\nAverage;15", "row 4, column name: 'Average'"),
        (";1/s\na;1", "row 2, column mass: '1/s'"),
        ("a;25,000", "row 2, column mass: '25,000' seems to mark thousands"),
        ("a;10,5%", "row 2, column mass: '10,5%'"),
        ("a;1\nb;10,5", "row 3, column mass: '10,5'.*--decimal-comma"),
    ],
)
def test_sums_units_and_decimal_commas_are_refused_unless_taken_as_typed(write, rows, cell):
    table = write("t.csv", f"name;mass\n{rows}\n")
    with pytest.raises(InputError, match=f"{cell}.*--as-typed"):
        params(table=table)
    assert [
        ";".join(row.values()) for row in params(table=table, reading=TableForm(as_typed=True))
    ] == rows.split("\n")


@pytest.mark.parametrize(
    "rows",
    [
        "a;1;\nb;2;\nc;3;",
        "a;None;\nb;5;\nc;9;",
        "a;x;1\nb;5;2\nc;9;3",
        "a;1;1,5",
        "part;x;\ntotal;y;",
        "a;1;x\nb;2;y\nc;3;",
        "mean;0.1;\nmax;0.1;\nsum;0.1;",
        "rbf;scale;\nrbf;0.1;\nrbf;1;",
    ],
)
def test_rows_that_only_look_a_little_like_those_are_items(write, rows):
    assert len(params(table=write("t.csv", f"name;mass;unused\n{rows}\n"))) == rows.count("\n") + 1


def test_decimal_commas_can_be_read_as_points(write):
    def masses(rows):
        table = write("t.csv", f"name;mass\n{rows}")
        return [row["mass"] for row in params(table=table, reading=TableForm(decimal_comma=True))]

    assert masses("a;10,5\nb;-1.234,50\nc;7\nd;1,5E-3\ne;x,y") == ["10.5", "-1234.50", "7", "1.5E-3", "x,y"]
    with pytest.raises(InputError, match=r"row 3, column mass: '1.000' .* thousands"):
        masses("a;10,5\nb;1.000")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("name,mass\n", "no rows"),
        ("1,2\n3,4\n", "holds numbers, not names"),
        ("name,mass\na,1,2\n", "row 2 has 3 cells"),
        ("name,mass\na,1\nb\n", "row 3 has 1 cell"),
        ("name,mass\na,1\nname,mass\n", "row 3 repeats the header"),
        ('name,mass\n"a,1\nb,2\n', "row 2 has a quote"),
        ('[{"\\ud800": 1}]', "invisible character"),
        ('name,mass\n""\n', "no rows"),
        ("name,Name\na,b\n", "Two columns"),
        ("a;b,c\n1;2,3\n", "could be separated by"),
        ('name,mass\n"a\nqueue 9",1\n', "row 2, column name: .* a line break"),
        ("name,mass\na,\x1f\n", "row 2, column mass"),
        ("name,mass\na,$$(Arch)\n", "row 2, column mass"),
        ("name,mass\na,$(dollar)\n", "row 2, column mass"),
        pytest.param("name,mass\na," + "中" * 22_000, "row 2 is longer than 65,536 bytes", id="long row"),
        ("name,mass\na,1\n".encode("utf-16")[:-1], "CSV UTF-8.* --encoding"),
        ("name,executable\na,/bin/rm\n", "named like a submit command"),
        ("name,args\na,b\n", "named like a submit command"),
        ("name,universe\na,local\n", "cannot vary"),
        ('[{"name": [1]}]', "row 1, column name is a list"),
        ('{"name": 1}\n{"name": }\n', "line 2 is not valid JSON"),
        ('{"name": 1, "name": 2}\n', "same key twice"),
        ("# name mass\n1.0 2.0\n", "blanks between its columns"),
        ('{"name": {"0": 1}, "mass": {"0": 2}}', 'orient="records"'),
        ('{\n "name": "a"\n}', "one JSON object"),
        (b"PK\3\4 broken", "not a readable xlsx"),
    ],
)
def test_a_refusal_names_the_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        params(table=write("t.csv", content))


def test_a_column_may_set_a_command_that_the_file_leaves_open(write):
    loaded = load(COMMANDS, table=write("t.csv", "name,request_memory\na,2 GB\n"))
    job = expand_item(loaded.description, 0, next(loaded.rows), ["request_memory"], first_cluster=1)
    assert job == {"request_memory": "2 GB"}
    assert "sets the submit command request_memory" in loaded.warnings[0]


def test_a_table_does_not_replace_a_files_own_items(write):
    with pytest.raises(InputError, match="items of its own"):
        load(write("a.sub", "queue in a b"), grid=["x=1"])


def workbook(*rows):
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet("runs")
    for row in rows:
        sheet.append(row)
    return book, sheet


def test_spreadsheet_cells_read_as_they_are_shown():
    day = datetime.datetime(2024, 3, 15)
    book, sheet = workbook(["Scan"], [], ["name", "mass"], [day, 7], [True, 0.1 + 0.2], ["007"])
    sheet["B4"].number_format = "000"
    book.save("t.xlsx")
    assert [list(row.values()) for row in params(table="t.xlsx")] == [
        ["2024-03-15", "007"],
        ["TRUE", "0.3"],
        ["007", ""],
    ]


@pytest.mark.parametrize("cell", ["=1+1", "#DIV/0!"])
def test_a_cell_without_a_value_is_refused(cell):
    workbook(["name", "mass"], ["a", cell])[0].save("t.xlsx")
    with pytest.raises(InputError, match="cell B2"):
        params(table="t.xlsx")


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        ("x=1..3,7", ["1", "2", "3", "7"]),
        ("x=08..10", ["08", "09", "10"]),
        ("x=0..0.3..0.1", ["0.0", "0.1", "0.2", "0.3"]),
        ("x=3..-3..-3", ["3", "0", "-3"]),
        ('x="a,b",,../c', ["a,b", "", "../c"]),
    ],
)
def test_an_axis(axis, values):
    assert [row["x"] for row in params(grid=[axis])] == values


def test_another_languages_range_is_pointed_out():
    assert "one value 1-100" in load(COMMANDS, grid=["x=1-100"]).warnings[0]


def test_grids_multiply_a_table_and_the_count(write):
    rows = params(write("a.sub", "queue 2"), table=[{"t": "p"}, {"t": "q"}], grid={"a": [1], "b": range(2)})
    assert ["".join(row.values()) for row in rows] == ["p10", "p10", "p11", "p11", "q10", "q10", "q11", "q11"]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (["x"], "has no name"),
        ({"x": 1}, "single value"),
        (["x="], "no values"),
        (["x=5..1"], "needs a step"),
        (["x=0.1..0.5"], "needs a step"),
        *(([f"x={text}"], "not a range") for text in ("1...3", "1..1e3", "{1..3}", "1 .. 3")),
        (["x=1", "X=2"], "Two columns"),
        (["x=1..9999", "y=1..9999"], "more than 10,000,000"),
    ],
)
def test_a_bad_grid_is_refused_before_any_row(grid, message):
    with pytest.raises(InputError, match=message):
        load(COMMANDS, grid=grid)


@pytest.mark.parametrize("template", ["$(v)", "'$(v)'", '"$(v)"'])
@pytest.mark.parametrize("value", ["a b", "it's", '"`echo x`" $HOME', "x; echo y | cat \\", ""])
def test_a_value_is_one_literal_word_in_a_shell_command(template, value):
    loaded = load({"shell": f"printf '[%s]' {template}"}, table=[{"v": value}])
    command = expand_item(loaded.description, 0, next(loaded.rows), ["shell"], first_cluster=1)["shell"]
    assert subprocess.check_output(["sh", "-c", command], text=True) == f"[{value}]"


def test_functions_and_defaults_see_a_tables_values():
    loaded = load(
        {"arguments": "$Fn(f) $(d:none) $INT(n,%02d)"}, table=[{"f": "a/b c.txt", "d": "", "n": "4"}]
    )
    job = expand_item(loaded.description, 0, next(loaded.rows), ["arguments"], first_cluster=1)
    assert job["arguments"] == "\"'b c' none 04\""
