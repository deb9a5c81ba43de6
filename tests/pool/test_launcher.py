"""A job cannot tell that it runs under the launcher: each case runs with and without it."""

import json
import os
import re
import shutil
import sys
from contextlib import chdir
from itertools import groupby

import htcondor2
import pytest

from orchestrator import inputs
from orchestrator.condor.submit.submission import Submission
from orchestrator.condor.submit.wrap import wrap
from orchestrator.condor.usage import launch_failure, sample_from_ad, sample_from_note
from orchestrator.core.submitting.batches import Batch, NewJob
from orchestrator.core.sweeps.description import Row
from orchestrator.core.usage.samples import Source
from tests.pool import test_same_jobs
from tests.pool.oracle import argv
from tests.waiting import wait_for

EVENTS = htcondor2.JobEventType
SHOW = f"""#!{sys.executable} -IS
import json, os, sys
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(json.dumps({{
    "argv": sys.argv,
    "stdin": sys.stdin.read(),
    "environment": sorted(open("/proc/self/environ").read().split("\\0")),
    "folder": os.getcwd(),
    "files": sorted(os.listdir("/proc/self/fd")),
    "signals": [status["SigBlk"], status["SigIgn"]],
    "leads_its_session": os.getsid(0) == os.getpid(),
}}))
open("made.txt", "w").close()
sys.exit(3)
"""
TRAP = """#!/bin/sh
test -e "$1" && exit 7
trap 'echo TERM >> "$1"; exit 0' TERM
echo ready >> "$1"
sleep 600 & wait
"""
SCRIPTS = {
    "show it": SHOW,
    "crash": "#!/bin/sh\nkill -SEGV $$\n",
    "trap": TRAP,
    "count": '#!/bin/sh\necho x >> state\ntest "$(wc -l < state)" -eq 3 || exit 85\n',
}
SHOWN = "executable = show it\ninput = in.txt\nenvironment = \"BASH_FUNC_f%%='() { :; }' A='x y'\"\n"
CASES = {
    "transfer": SHOWN
    + "should_transfer_files = YES\narguments = \"'a b' '' \"\"q\"\" 'it''s' $HOME 中文 *\"",
    "shared": SHOWN + "should_transfer_files = NO\narguments = a\\\"b it''s $$([1 + 2]) $(Process)",
    "default": SHOWN + "arguments = cluster=$INT(Cluster,%d) cluster=$(Cluster)",
    "as_input": SHOWN
    + "should_transfer_files = YES\ntransfer_executable = false\ntransfer_input_files = show it",
    "crash": "executable = crash",
    "checkpoint": "executable = count\nshould_transfer_files = YES\ncheckpoint_exit_code = 85",
    "evicted": "executable = trap\narguments = $(folder)/signals",
}


def put_under_launcher(submission, description, folder):
    jobs = [NewJob(token="t", index=0, row=Row())] * len(submission)  # item 0 is always measured
    batch = Batch(sweep="s", description=description, jobs=jobs)
    wrap(submission, batch, folder=folder, sample_seconds=30, period_seconds=600)


class Case:
    def __init__(self, folder, text, *, probe, event_log=True):
        self.folder = folder
        folder.mkdir(parents=True)
        for name, script in SCRIPTS.items():
            (folder / name).write_text(script)
            (folder / name).chmod(0o755)
        (folder / "in.txt").write_text("from stdin\n")
        (folder / "job.sub").write_text(
            f"folder = {folder}\n{text}\noutput = out\nerror = err\nlog = log\nqueue\n"
        )
        with chdir(folder):
            loaded = inputs.load("job.sub")
            submission = Submission(loaded.description, list(enumerate(loaded.rows)), None)
            if event_log:
                submission.set("dagman_log", str(folder / "our.log"))
            if probe:
                put_under_launcher(submission, loaded.description, folder.parent / "it's a probe")
            self.cluster = submission.send(htcondor2.Schedd())

    def events(self, *kinds):
        return [
            event
            for event in htcondor2.JobEventLog(str(self.folder / "log")).events(0)
            if event.type in kinds
        ]

    @property
    def notes(self):
        return [event["Info"] for event in self.events(EVENTS.GENERIC)]

    def end(self):
        ends = (EVENTS.JOB_TERMINATED, EVENTS.JOB_HELD, EVENTS.JOB_ABORTED)
        event = wait_for(lambda: self.events(*ends), f"the end of {self.folder.name}")[0]
        return event.type, event.get("ReturnValue"), event.get("TerminatedBySignal")

    def left_behind(self):
        """Files by name and content, without what differs between any two jobs."""
        texts = {path.name: path.read_text() for path in self.folder.iterdir() if "log" not in path.name}
        varying = rf'{self.folder}|dir_\d+|slot1_\d+|cluster={self.cluster}|"_CONDOR_ANCESTOR_[^"]*", '
        # Either job may have any starter, but both must be told of theirs.
        varying += r"|(?<=CONDOR_STARTER_PID=)\d+"
        return {name: re.sub(varying, "", text) for name, text in texts.items()}


@pytest.fixture(scope="module")
def cases(pool, tmp_path_factory):
    folder = tmp_path_factory.mktemp("launcher")
    with pool.aimed():
        made = {
            (name, probe): Case(folder / f"{name}-{probe}", text, probe=probe)
            for name, text in CASES.items()
            for probe in (False, True)
        }
        made["absent"] = Case(
            folder / "absent", "executable = /no/such\ntransfer_executable = false", probe=True
        )
        made["absent_here"] = Case(folder / "absent_here", "executable = no-such", probe=True)
        made["no_log"] = Case(folder / "no_log", "executable = crash", probe=True, event_log=False)
    for probe in (False, True):
        case = made["evicted", probe]
        wait_for((case.folder / "signals").exists)
        pool.run("condor_vacate_job", case.cluster)
    return made


@pytest.mark.parametrize("name", CASES)
def test_the_job_sees_and_leaves_the_same(cases, name):
    bare, wrapped = cases[name, False], cases[name, True]
    assert wrapped.end() == bare.end()
    assert wrapped.left_behind() == bare.left_behind()
    assert not bare.notes
    assert sample_from_note(wrapped.notes[-1]).final


def test_the_cases_did_what_they_are_there_for(cases):
    ends = {name: cases[name, True].end() for name in CASES}
    assert ends["transfer"] == ends["as_input"] == (EVENTS.JOB_TERMINATED, 3, None)
    assert ends["crash"] == (EVENTS.JOB_TERMINATED, None, 11)
    shown = json.loads(cases["transfer", True].left_behind()["out"])
    assert shown["argv"][1:] == ["a b", "", '"q"', "it's", "$HOME", "中文", "*"]
    assert shown["stdin"] == "from stdin\n"
    assert "BASH_FUNC_f%%=() { :; }" in shown["environment"]
    assert json.loads(cases["shared", True].left_behind()["out"])["argv"][1:] == ['a"b', "it''s", "3", "0"]
    assert cases["checkpoint", True].left_behind()["state"] == "x\nx\nx\n"
    assert cases["evicted", True].left_behind()["signals"] == "ready\nTERM\n"


def test_a_missing_executable_is_named(cases):
    assert cases["absent_here"].end()[0] == EVENTS.JOB_HELD
    assert cases["absent"].end() == (EVENTS.JOB_TERMINATED, 127, None)
    assert (
        launch_failure(cases["absent"].notes[0]) == "Failed to execute '/no/such': No such file or directory"
    )


def test_without_our_event_log_the_report_reaches_history(cases, pool):
    case = cases["no_log"]
    case.end()
    with pool.aimed():
        ads = wait_for(lambda: htcondor2.Schedd().history(f"ClusterId == {case.cluster}", [], match=1))
    sample = sample_from_ad(ads[0])
    assert (sample.source, sample.final) == (Source.PROBE, True)
    assert "read_bytes" in sample.figures
    assert not case.notes


REWRITTEN = re.compile(
    "Cmd|Args|Arguments|TransferExecutable|TransferInput|JobDescription|WantRemoteUpdates|ClusterId|GlobalJobId"
    "|QDate|EnteredCurrentStatus|ServerTime|JobStatus|LastJobStatus|(Image|Executable)Size.*|DiskUsage.*"
    "|AutoCluster.*|Schedd.*"
)
SKIPPED = {"container", "windows"}


@pytest.mark.parametrize("name", sorted(test_same_jobs.FILES.keys() - {"from stdin"}))
def test_every_feature_of_the_language_gives_the_same_ads_under_the_launcher(pool, tmp_path, name):
    """The other half of the proof, that the bare ads are condor_submit's, is in test_same_jobs.py."""
    folder = shutil.copytree(test_same_jobs.CASES, tmp_path / "cases")
    (folder / "show.sh").chmod(0o755)
    (folder / "rows.txt").write_text("1 one\n2,it's two\n")
    (folder / "awkward.txt").write_text("# x\n) y\nz \\\n w\n$(Process) $(DOLLAR)(a)\n")
    (folder / "case.sub").write_text(f"{test_same_jobs.HEAD}{test_same_jobs.FILES[name]}\n")
    with pool.aimed(), chdir(folder):
        loaded, schedd, ads = inputs.load("case.sub"), htcondor2.Schedd(), {False: [], True: []}
        for _, group in groupby(enumerate(loaded.rows), lambda item: loaded.description.cluster_key(item[1])):
            items = list(group)
            for probe in ads:
                submission = Submission(loaded.description, items, 77)
                submission.set("hold", "true")
                if probe:
                    put_under_launcher(submission, loaded.description, tmp_path)
                cluster = f"ClusterId == {submission.send(schedd)}"
                ads[probe] += sorted(schedd.query(cluster), key=lambda ad: ad["ProcId"])
                schedd.act(htcondor2.JobAction.Remove, cluster)
    assert ads[False]
    for bare, wrapped in zip(ads[False], ads[True], strict=True):
        names = [
            key
            for key in {*bare, *wrapped}
            if (name in SKIPPED and key == "Cmd") or not REWRITTEN.fullmatch(key)
        ]
        assert [str(wrapped.lookup(key)) for key in names] == [str(bare.lookup(key)) for key in names], names
        if name not in SKIPPED:
            is_sent = bare["ShouldTransferFiles"] == "YES" and bare.get("TransferExecutable", True)
            program = f"./{os.path.basename(bare['Cmd'])}" if is_sent else bare["Cmd"]
            assert argv(wrapped)[4:] == [program, *argv(bare)]
            assert wrapped["TransferInput"].startswith(bare.get("TransferInput", ""))
