"""Compare the jobs that we submit, in small batches, with what condor_submit makes of the same file."""

import os
import re
import subprocess
from itertools import groupby
from unittest import mock

import classad2
import htcondor2

from orchestrator.condor.language.expansion import DEFERRED
from orchestrator.condor.language.quoting import split_arguments
from orchestrator.condor.submit.submission import Submission
from orchestrator.inputs import load

# Set by the clock, the tool or the schedd, or by our holding the jobs.
IGNORED = re.compile(
    r"QDate|EnteredCurrentStatus|(Proc|Cluster)Id|(Condor|Submit)(Version|Platform)|JobSubmit(Method|File)"
    r"|Owner|User|GlobalJobId|ServerTime|TotalSubmitProcs|AutoCluster\w+|\w+_RAW"
    r"|x509UserProxy(Expiration|Subject)|(Initial)?JobStatus|HoldReason(Code)?|NumHolds(ByReason)?",
    re.IGNORECASE,
)
# Defaults that changed between 23.9 and the bindings' version, each with the command that replaces it.
DEFAULTED = {"RequestMemory": "request_memory", "RequestDisk": "request_disk"}
# 25.14 refuses a second queue statement unless the site allows it.
SEVERAL_QUEUES = {"_CONDOR_SUBMIT_PREVENT_MULTI_QUEUE": "false"}


def submit_in_batches(schedd, loaded, batch_size=2):
    """Submit held jobs, and return their ads in item order, with the first cluster's id."""
    items = list(enumerate(loaded.rows))
    clusters, foreseen = [], []
    for _, members in groupby(items, key=lambda item: loaded.description.cluster_key(item[1])):
        group = list(members)
        for start in range(0, len(group), batch_size):
            batch = Submission(
                loaded.description, group[start : start + batch_size], min(clusters, default=None)
            )
            batch.set("hold", "true")
            foreseen += [batch.expand(position, "arguments") or "" for position in range(len(batch))]
            clusters.append(batch.send(schedd))
    constraint = f"ClusterId >= {clusters[0]} && ClusterId <= {clusters[-1]}"
    ads = sorted(schedd.query(constraint), key=lambda ad: (ad["ClusterId"], ad["ProcId"]))
    schedd.act(htcondor2.JobAction.Remove, constraint)
    for text, ad in zip(foreseen, ads, strict=True):
        assert DEFERRED in text or split_arguments(text.strip()) == argv(ad), "expand() differs from the job"
    return ads, clusters[0]


def argv(ad):
    """The words of a job's arguments, by the manual's rules for the ad's two attributes."""
    if "Arguments" not in ad:
        return ad.get("Args", "").split()
    words = re.findall(r"(?:'[^']*'|[^\s'])+", ad["Arguments"], re.ASCII)
    return [re.sub(r"'((?:[^']|'')*)'", lambda part: part[1].replace("''", "'"), word) for word in words]


def assert_same_jobs(pool, path, *assignments, stdin=None):
    """Run from the file's folder, inside `pool.aimed()`. Returns the number of jobs."""
    with mock.patch("sys.stdin", mock.Mock(buffer=open(stdin or os.devnull, "rb"))) as fake, fake.buffer:
        loaded = load(path, assignments=assignments)
    ours, cluster = submit_in_batches(htcondor2.Schedd(), loaded)
    command = [
        os.environ.get("ORACLE_CONDOR_SUBMIT", "condor_submit"),
        f"-dry-run:cluster={cluster},full",
        "-",
    ]
    environment = pool.env | SEVERAL_QUEUES
    with open(stdin or os.devnull, "rb") as file:
        dry = subprocess.run(
            [*command, *assignments, path], stdin=file, capture_output=True, text=True, env=environment
        )
    assert dry.returncode == 0, dry.stderr
    printed = re.sub(r"(?m)^(Dry-Run job\(s\)\.*|\.+|\d+ job\(s\) dry-run.*)", "", dry.stdout)
    theirs = [
        classad2.parseOne(text.strip(), classad2.ParserType.Old)
        for text in printed.split("\n\n")
        if "=" in text
    ]
    assert len(ours) == len(theirs)
    skipped = set()
    # Another version has other defaults, rounds the inputs' size otherwise, and adds other requirements.
    if f" {pool.version}." not in htcondor2.version():
        written = " ".join(name for block in loaded.description.blocks for name in block.commands).lower()
        skipped = {name for name, command in DEFAULTED.items() if command not in written}
        skipped |= {"TransferInputSizeMB", "Requirements"}
    for index, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        names = [name for name in {*our, *their} - skipped if not IGNORED.fullmatch(name)]
        differences = {name: (_text(our, name), _text(their, name)) for name in names}
        differences = {name: texts for name, texts in differences.items() if texts[0] != texts[1]}
        assert not differences, f"job {index}: {differences}"
        assert argv(our) == argv(their)
        assert _own_requirements(our) == _own_requirements(their)
    return len(ours)


def _text(ad, name):
    if name == "Environment":  # the tool's launcher adds to its own environment
        return sorted(word for word in argv({"Arguments": ad[name]}) if word.startswith(("SAMPLE", "MINE")))
    return str(ad.lookup(name)) if name in ad else None


def _own_requirements(ad):
    return re.findall(r"Site\w*[^)]*", str(ad.lookup("Requirements")))
