"""What `check` reports, and what it must leave alone."""

import re
from pathlib import Path

import pytest

from orchestrator.checks.checker import Checker
from orchestrator.inputs import load


@pytest.fixture(autouse=True)
def _files(write):
    write("ok.sh", "#!/bin/sh\n")
    write("crlf.sh", "#!/bin/sh\r\n")
    write("bare.sh", "echo\n")
    write("in/0", "")


def check(commands, itemdata=None, waits=False, **options):
    loaded = load({"executable": "ok.sh"} | commands, itemdata, **options)
    checker = Checker(loaded.description, waits=waits)
    for index, row in enumerate(loaded.rows):
        checker.see(index, row)
    return checker


@pytest.mark.parametrize(
    ("commands", "is_error", "message"),
    [
        ({"executable": "nope"}, True, "^The executable .*nope cannot be read.*PATH is not searched"),
        ({"executable": "crlf.sh"}, True, "CRLF"),
        ({"executable": "bare.sh"}, False, "no shebang"),
        ({"executable": "/opt/nope", "transfer_executable": "false"}, False, "every execute node"),
        ({"executable": "/opt/nope", "transfer_executable": "no"}, True, "cannot be read"),
        ({"executable": "/opt/nope", "transfer_executable": "Fals"}, False, "every execute node"),
        ({"input": "in/$(Process)"}, True, "^Item 1 and 1 more: The input file .*in/1 "),
        ({"transfer_input_files": "in/0, gone"}, True, "gone does not exist"),
        ({"transfer_input_files": "gone", "skip_filechecks": "true"}, False, "gone does not exist"),
        ({"initialdir": "gone"}, True, "initialdir"),
        ({"output": "ok.sh/$(Process)"}, True, "not a folder"),
        ({"log": "in"}, True, "is a folder"),
        ({"output": "out.$(Cluster)"}, False, "^Item 1 and 1 more: output would overwrite item 0's"),
        ({"arguments": "$(Proces)"}, False, r"\$\(Proces\) is not defined.*Did you mean process"),
        ({"arguments": "$ENV(NOT_SET_ANYWHERE)"}, False, "UNDEFINED"),
        ({"request_memroy": "2"}, False, "Did you mean request_memory"),
        ({"argumnets": "2"}, False, "Did you mean arguments"),
        ({"arguments": "$CHOICE(Process,l)", "l": 'a,b,"c'}, True, "^Item 2: .*refuses the quotes"),
        ({"arguments": "-x $CHOICE(Process,a,b)"}, True, r"^Item 2: \$CHOICE"),
        ({"+Group": "$CHOICE(Process,1,two words,3)"}, True, "^Item 1: .*not a valid expression"),
        ({"request_memory": "$CHOICE(Process,1G,2 gigs,3G)"}, True, "^Item 1: .*not a valid expression"),
        ({"arguments": "3 # events"}, False, "has no comment"),
        ({"arguments": "\u2013n 3"}, False, "word processor's"),
        ({"log": "~/log"}, False, "not expanded by a shell"),
        ({"request_memory": "4"}, False, "that many MiB"),
        ({"+JobFlavour": "longlunch"}, False, "needs double quotes"),
        (
            {"transfer_output_files": "a/fit.root, b.txt"},
            False,
            "^Item 1 and 1 more: .* item 0's .*/fit.root",
        ),
        ({"transfer_output_remaps": '"fit.root = out/$(Cluster).root"'}, False, "would overwrite"),
        ({"universe": "parallel"}, True, "as one job"),
    ],
)
def test_one_finding_for_each_mistake(commands, is_error, message):
    [finding] = check(commands, [{}] * 3).findings()
    assert finding.is_error == is_error
    assert re.search(message, finding.message)


@pytest.mark.parametrize(
    "commands",
    [
        {"output": "/dev/null", "log": "shared.log", "request_memory": "1.5 GB", "request_disk": "2*1024"},
        {"output": "o.$(Process)", "error": "o.$(Process)", "arguments": "$(x:1) $$(Arch) $(DOLLAR)"},
        {"executable": "run.$$(OpSys)", "transfer_input_files": "osdf:///a/b, in/"},
        {"executable": "/usr/bin/in-the-image", "container_image": "docker://debian"},
        {"executable": "crlf.sh", "requirements": 'OpSys == "WINDOWS"', "+Path": '"C:\\data\\"'},
        {"transfer_output_files": "a/f.root, plots", "transfer_output_remaps": '"f.root = $(Process).root"'},
        {"arguments": "\"'a # b' -c #ff0000 $HOME\"", "+Who": "Owner", "+Yes": "true", "request_memory": "1"},
        {"PeriodicHold": "false", "OnExitRemove": "true", "JobMaxRetries": "1", "NiceUser": "true"},
        {"submit_event_user_notes": "mine"},
        {"initialdir": "in", "input": "0", "request_fpga": "1", "site_command": "x"},
    ],
)
def test_no_finding_for_what_works(commands):
    assert check(commands, [{}] * 3).findings() == []


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        ("queue\nrequest_memory = 2G\nspare = 1", {}, "sets request_memory after its last queue"),
        ("n = 1\nqueue $(n)", {"n": 3}, "sets n itself"),
        ("queue", {"sede": 3}, "never mentions sede"),
        ("n = $(n:1)\nqueue $(n)", {"n": 3, "request_memory": "1G", "+Tag": 1}, None),
        ("include : inc\nqueue\nn = 2\nqueue", {"n": 3}, None),
    ],
)
def test_a_value_that_no_job_gets_is_pointed_out(write, text, given, message):
    write("inc", "arguments = $(N)")
    warnings = load(write("a.sub", text), assignments=given).warnings
    assert [message in warning for warning in warnings] == [True] * bool(message)


def test_inputs_that_an_earlier_sweep_may_write_only_warn():
    [finding] = check({"input": "later"}, waits=True).findings()
    assert not finding.is_error


def test_a_manifest_needs_a_parent_but_not_to_be_there_yet():
    assert check({"transfer_input_files": ".htco/m.0.manifest.jsonl"}, waits=True).findings() == []
    [finding] = check({"arguments": "$(Manifest)"}).findings()
    assert "--after" in finding.message


def test_an_attribute_that_items_set_is_no_slip():
    assert check({}, [{"+Mass": 1}, {"+Mass": 2}]).findings() == []


def test_folders_are_created_only_on_request():
    checker = check({"output": "out/$(Item)/o", "log": "log/l"}, ["a", "b"])
    assert not Path("log").exists()
    assert checker.create_folders() == [str(Path(name).absolute()) for name in ("log", "out/a", "out/b")]
    assert Path("out/b").is_dir()


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ("GeV", "among numbers"),
        ("1,5", "has a comma"),
        ("1 ", "with a blank"),
        ("1\xa0200", "invisible character"),
        ("\u22123.5", "typographic minus"),
        ("#N/A", "spreadsheet's error"),
    ],
)
def test_a_suspicious_cell_warns(odd, message):
    [finding] = check({"arguments": "$(m)"}, table=[{"m": value} for value in (odd, 1, 2)]).findings()
    assert message in finding.message
    assert not finding.is_error
