"""`check` refuses what condor_submit refuses, in its words, and leaves alone what it accepts."""

import getpass
from contextlib import chdir

import htcondor2
import pytest

from orchestrator.checks.preview import preview
from orchestrator.condor.connection import default_name
from orchestrator.condor.interface import Accepted, Rejected
from orchestrator.condor.submit import sending
from orchestrator.condor.submit.additions import Probe
from orchestrator.condor.transfers import Transfers
from orchestrator.core.submitting.batches import Batch, NewJob
from orchestrator.inputs import load
from tests.pool.oracle import submit_in_batches
from tests.pool.private_pool import OLD
from tests.unit.inputs.test_credentials import proxy

pytestmark = pytest.mark.both_versions

SITE = {
    "SUBMIT_ALLOW_GETENV": "false",
    "EXTENDED_SUBMIT_COMMANDS @": 'end\nLongJob = true\nArgument = "text"\n@end',
    "SUBMIT_REQUIREMENT_NAMES": "Modest Small Mute Named Billed",
    "SUBMIT_REQUIREMENT_Modest": "TARGET.RequestCpus < 4",
    "SUBMIT_REQUIREMENT_Modest_IS_WARNING": "true",
    "SUBMIT_REQUIREMENT_Modest_REASON": 'strcat(RequestCpus, " cores wait long")',
    "SUBMIT_REQUIREMENT_Small": "RequestCpus < 7 && Owner isnt undefined",
    "SUBMIT_REQUIREMENT_Small_REASON": '"Ask for fewer cores"',
    "SUBMIT_REQUIREMENT_Mute": "Mute isnt true",
    "SUBMIT_REQUIREMENT_Mute_REASON": '""',
    "JOB_TRANSFORM_NAMES": "Bill",
    "JOB_TRANSFORM_Bill": 'SET Account "ours"',
    "SUBMIT_REQUIREMENT_Billed": "Account isnt undefined",  # true only after the transform
    "SUBMIT_REQUIREMENT_Named": "User isnt undefined",  # which only the schedd fills in
}
REFUSED = {
    "transfer": ("should_transfer_files = NO\ntransfer_output_files = result.json", "you disabled should_"),
    "inputs": ("should_transfer_files = NO\ntransfer_input_files = /bin/true", "you disabled should_"),
    "when": ("should_transfer_files = NO\nwhen_to_transfer_output = ON_EXIT", "contradiction"),
    "keyword": ("should_transfer_files = maybe", "maybe"),
    "getenv": ("getenv = true", "SUBMIT_ALLOW_GETENV"),
    "no executable": ("executable =", "No 'executable'"),
    "universe": ("universe = standard", "not a supported universe"),
    "notification": ("notification = sometimes", "Notification must be"),
    "quotes": ('arguments = a "b c"', "double-quote"),
    "expression": ("+Group = two words", "Group = two words"),
    "size": ("request_memory = 2GiB", "RequestMemory = 2GiB"),
    "group": ("accounting_group = a b", "Invalid accounting_group"),
    "signal": ("kill_sig = SIGNOPE", "SIGNOPE"),
    "no image": ("universe = container", "container_image"),
    "site's command": ("LongJob = 7x(", "LongJob"),
    "site's rule": ("request_cpus = 8", "Ask for fewer cores"),
}
VALID = {
    "attribute spellings": "PeriodicHold = false\nOnExitRemove = true",
    "site's commands": "LongJob = true\nArgument = close to a standard one",
    "folders to come": "output = out/$(Cluster)/$(Process)\nlog = log/$INT(Cluster,%05d)",
    "a macro for the count": "n = 2\nif defined n\nendif",
    "shell": "executable =\nshell = echo a",
    "tokens": "use_oauth_services = box",
    "proxy by item": "x509userproxy = $(vo)/proxy",
    "initialdir by item": "x509userproxy = proxy\ninitialdir = $(vo)",
}


@pytest.fixture(scope="module")
def site(start_pool):
    pool = start_pool(**SITE)
    with pool.aimed():
        yield pool


@pytest.fixture(autouse=True)
def folder(tmp_path):
    with chdir(tmp_path):
        yield tmp_path


def write(text):
    with open("case.sub", "w") as file:
        file.write(
            f"executable = /bin/true\nhold = true\narguments = $(vo)\n{text}\nqueue vo in (cms, atlas)\n"
        )
    return "case.sub"


def check(text):
    return preview(load(write(text)), None, 0)


def send(text, folder):
    loaded = load(write(text))
    jobs = [NewJob(token=f"t.{index}", index=index, row=row) for index, row in enumerate(loaded.rows)]
    batch = Batch(
        sweep="s",
        description=loaded.description,
        first_cluster=None,
        jobs=jobs,
        event_log=str(folder / "events"),
    )
    probe = Probe(folder, 30, 600)
    return sending.send(htcondor2.Schedd(), default_name(), batch, "service", probe, Transfers(folder, 60))


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_comes_in_htcondors_words(site, folder, name):
    text, words = REFUSED[name]
    theirs = site.run("condor_submit", write(text), check=False)
    assert (theirs.returncode, words in " ".join(theirs.stderr.split())) == (1, True), theirs.stderr
    assert any(words in error for error in check(text).errors)
    answer = send(text, folder)
    assert isinstance(answer, Rejected)
    assert words in answer.reason


@pytest.mark.parametrize("name", VALID)
def test_a_valid_file_gets_no_finding_and_check_leaves_no_trace(site, folder, name):
    for vo in ("cms", "atlas"):
        (folder / vo).mkdir()
        (folder / vo / "proxy").write_bytes(proxy(24, 48))
        (folder / vo / "proxy").chmod(0o600)
    write(VALID[name])
    before = (
        set(folder.rglob("*")),
        (site.folder / "spool/job_queue.log").read_text().count("NextClusterNum"),
    )
    found = check(VALID[name])
    assert (found.errors, found.warnings) == ([], [])
    assert (
        set(folder.rglob("*")),
        (site.folder / "spool/job_queue.log").read_text().count("NextClusterNum"),
    ) == before


def test_a_later_items_missing_proxy_is_named(site, folder):
    (folder / "cms.pem").write_bytes(proxy(24))
    [error] = check("x509userproxy = $(vo).pem").errors
    assert "atlas.pem is missing" in error


def test_warnings_are_shown(site, folder):
    found = check("request_cpus = 5\nnotify_user = never")
    own, sites = found.warnings
    assert (found.errors, "notify_user=never" in own, sites.endswith("5 cores wait long")) == ([], True, True)
    assert send("request_cpus = 5", folder).warnings == ("5 cores wait long",)
    assert send("", folder).warnings == ()


def test_a_rule_without_a_reason_still_gives_one(site, folder):
    assert "Mute isnt true is not met" in check("+Mute = true").errors[0]
    assert "gave no reason" in send("+Mute = true", folder).reason


def test_the_sites_commands_come_from_the_schedd(site, monkeypatch):
    monkeypatch.setenv("_CONDOR_EXTENDED_SUBMIT_COMMANDS", "")
    assert "LongJob" in check("LongJob = 7x(").errors[0]


def test_the_schedd_is_not_needed(site, make_htco):
    htco = make_htco(site)
    htco.env |= {"_CONDOR_SCHEDD_ADDRESS_FILE": "/nonexistent", "_CONDOR_SCHEDD_NAME": "away"}
    htco.write("a.sub", "executable = /bin/true\nArgument = a\nqueue 20")
    assert htco("check", "a.sub").stdout.endswith("0 errors and 0 warnings.\n")
    for command in ("check", "submit"):
        result = htco(command, "a.sub", "getenv=true", check=False)
        assert (result.returncode, "SUBMIT_ALLOW_GETENV" in result.stdout + result.stderr) == (2, True)


def test_without_condor_submit_check_says_what_it_left_out(site, monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    [warning] = check("").warnings
    assert "condor_submit cannot be run" in warning


def test_a_condor_submit_that_cannot_start_refuses_nothing(site, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", "/nonexistent")
    found = check("")
    assert (found.errors, "did not look at the job" in found.warnings[0]) == ([], True)


@pytest.mark.parametrize("knob", ["SEC_CREDENTIAL_PRODUCER", "SEC_CREDENTIAL_STORER"])
def test_check_starts_no_credential_program(site, make_htco, knob):
    htco = make_htco(site)
    program = htco.write("program", "#!/bin/sh\ntouch started; echo ticket\n")
    htco.write("a.sub", "executable = /bin/true\nuse_oauth_services = box\nqueue")
    htco("check", "a.sub", env=htco.env | {f"_CONDOR_{knob}": str(program)})
    assert not (htco.work / "started").exists()


def test_an_executable_in_the_image_is_treated_as_by_the_sites_version(site, folder):
    (folder / "image.sif").write_text("image")
    text = "container_image = image.sif\nexecutable = /opt/only/in/the/image\nshould_transfer_files = YES"
    errors = check(text).errors
    if site.version == OLD:
        ads, _ = submit_in_batches(htcondor2.Schedd(), load("case.sub"))
        assert (errors, [ad["TransferExecutable"] for ad in ads]) == ([], [False, False])
    else:
        assert "Can't access executable file /opt/only/in/the/image" in errors[0]
        assert site.run("condor_submit", "case.sub", check=False).returncode == 1


@pytest.mark.parametrize(
    ("text", "group"), [("accounting_group = physics", "physics"), ("nice_user = true", "nice-user")]
)
def test_a_group_is_charged_by_user(site, folder, text, group):
    ads = htcondor2.Schedd().query(f"ClusterId == {send(text, folder).cluster}")
    assert [ad["AccountingGroup"] for ad in ads] == [f"{group}.{getpass.getuser()}"] * 2


@pytest.mark.parametrize("command", ["submit_event_user_notes", "SubmitEventUserNotes"])
def test_a_users_notes_survive_beside_our_token(site, folder, command):
    assert isinstance(send(f"submit_event_notes = first\n{command} = for $(vo)", folder), Accepted)
    events = htcondor2.JobEventLog(str(folder / "events")).events(0)
    notes = [event["UserNotes"] for event in events if event.type == htcondor2.JobEventType.SUBMIT]
    assert [note.rpartition("t.")[2] for note in notes] == ["0 for cms", "1 for atlas"]
    ads = htcondor2.Schedd().query(f'DAGManNodesLog == "{folder / "events"}"')
    assert [ad["SubmitEventNotes"] for ad in ads] == ["first"] * 2
