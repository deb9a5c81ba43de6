"""Turns a batch's jobs into bundles. Each gets a folder, which is also its initialdir.

The folder lies beside the user's files: a node without file transfer can reach those, but
perhaps not the state folder. With file transfer, HTCondor carries the inbox and the outbox.
"""

import json
import os
from collections import deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import htcondor2

from orchestrator.condor.language import paths, quoting
from orchestrator.condor.submit import (
    bundle_rules,
    cargo,
    containers,
    found_files,
    item_plans,
    launcher,
    wrap,
)
from orchestrator.condor.submit.submission import Submission
from orchestrator.condor.submit.wrap import UNSAFE_IN_FILE_LIST
from orchestrator.core.recovery.fallbacks import Launch, Omission
from orchestrator.core.submitting.batches import Batch
from orchestrator.core.units import KIB
from orchestrator.errors import InputError
from orchestrator.options import size_in
from orchestrator.probe.exchange import PLAN, RESULTS
from orchestrator.probe.inherited_state import BUNDLE
from orchestrator.probe.workplace import INBOX, OUTBOX

COMPLAINTS = "htco-stderr"  # the job's own stderr
_RELATIVE_TO_INITIALDIR = ("log", "x509userproxy", "scitokens_file")
_SET_UP_SECONDS = 60


def bundle(submission: Submission, items: Submission, batch: Batch, **probe: Any) -> Launch:
    """Call last, in the sweep's folder. `items` has every item of the batch, and `submission` every job."""
    assert batch.bundle_folder is not None
    all_items = (item for job in batch.jobs for item in job.items)
    deque(bundle_rules.checked(batch.description, all_items, batch.changes), maxlen=0)
    get = partial(submission.expand, 0)
    mode = containers.transfer_mode(get)
    # A slot user cannot write to the bundle's folder. Then only the items' own files are shared.
    shares_items_only = mode != "yes" and not batch.spool and Omission.SHARED_BUNDLES in batch.omitted
    is_carried = mode == "yes" or batch.spool or shares_items_only
    transfers = mode != "no" or batch.spool
    starts_above = containers.sees_only_its_folder(get) and not is_carried
    domain = wrap.file_system_domain() if shares_items_only else None
    item_seconds = _limit_each_item(submission, batch)
    root = Path(batch.bundle_folder)
    expanded = items.expand_all(bundle_rules.OF_ITEM)
    jobs = []
    try:
        items.create_folders()
        paths.make_private(root)
        script = launcher.install(root, batch.description.folder)
        shell = wrap.own_shell(batch, root)
        for job in batch.jobs:
            plans = [item_plans.of_item(next(expanded), index, os.getcwd()) for index, _ in job.items]
            own = (
                item_plans.share_calls(plans, batch.description.private_folder)
                if batch.description.function
                else []
            )
            terms = {
                "seconds": job.cut.seconds,
                "open_seconds": job.cut.open_seconds,
                "item_seconds": item_seconds,
                "parallel": job.parallel,
                "shared_domain": domain,
                "may_be_heard": not is_carried,
                "spares_disk": batch.is_unasked,
                "calls": bool(own),
                "staged": {one.place: one.name for one in cargo.staged(batch.description)},
            }
            common = _pack(root / job.token, plans, terms, transfers=transfers)
            jobs.append((plans[0], common + [os.path.relpath(path, root / job.token) for path in own]))
    except OSError as error:
        raise InputError(f"A bundle cannot be prepared: {error}.") from error

    staged = [
        _kib_in(root / job.token / INBOX) if transfers and (batch.is_unasked or batch.sent) else 0
        for job in batch.jobs
    ]
    _enlarge_requests(submission, [job.parallel for job in batch.jobs], staged)
    firsts = [first for first, _ in jobs]
    for command in filter(submission.get, _RELATIVE_TO_INITIALDIR):
        if path := submission.expand(0, command):
            submission.set_each(command, [os.path.join(first["folder"], path) for first in firsts])
    image = (submission.expand(0, "container_image") or "").strip('" ')
    is_image_sent = image and not paths.is_false(submission.expand(0, "transfer_container"))
    if is_image_sent and os.path.exists(image := os.path.join(firsts[0]["folder"], image)):
        submission.set_each("container_image", [image] * len(firsts))
    if not submission.get("description"):  # what condor_q shows instead of the command
        names = [os.path.basename(first["program"]) for first in firsts]
        submission.set_each("description", [f"{name}, bundled" for name in names])
    for command in bundle_rules.OF_ITEM:
        submission.set(command, "")
    if batch.probe:
        wrap.let_probe_report(submission)
    if starts_above:
        probe["folder"] = root
    if is_carried and mode != "yes":
        submission.set("should_transfer_files", "YES")
        if mode == "no":
            submission.set_each("requirements", [wrap.on_shared_files(get)] * len(jobs))
    places = []
    for job, (_, common) in zip(batch.jobs, jobs, strict=True):
        key = job.key if starts_above else None
        config = wrap.probe_config(submission, key=key, **probe) if batch.probe else ""
        words = [*wrap.first_arguments(shell), f"./{script.name}" if is_carried else str(script)]
        folder = root / job.token
        start = Path(batch.description.folder) if starts_above else folder
        places.append(_place(folder, start, script, [*words, f"there:{config}", BUNDLE], common))
    for command in places[0]:
        if transfers or is_carried or not command.startswith("transfer_"):
            submission.set_each(command, [place[command] for place in places])
    wrap.start_with(submission, shell)
    return Launch.CARRIED if is_carried else Launch.BESIDE


def _place(folder: Path, start: Path, script: Path, words: list[str], common: list[str]) -> dict[str, str]:
    """Return the submit commands that lead a job to its bundle's folder.

    A container that sees only its initialdir has the sweep's folder as its `start`, and steps down itself.
    """
    own = {name: os.path.relpath(folder / name, start) for name in (INBOX, OUTBOX, COMPLAINTS)}
    commands = {
        "initialdir": str(start),
        "arguments": quoting.join_arguments([*words, os.path.relpath(folder, start)]),
        "error": own[COMPLAINTS],
        "transfer_input_files": ",".join([os.path.relpath(script, start), own[INBOX], own[OUTBOX], *common]),
        "transfer_output_files": OUTBOX,
    }
    if start != folder:
        commands["transfer_output_remaps"] = f'"{OUTBOX} = {own[OUTBOX]}"'
    return commands


def _limit_each_item(submission: Submission, batch: Batch) -> int | None:
    """The runner enforces a job's time limit, as from --timeout, on each item. HTCondor's backs it up."""
    limits = []
    for command in ("allowed_job_duration", "allowed_execute_duration"):
        if (text := (submission.expand(0, command) or "").strip()).isdecimal():
            limits.append(int(text))
            each = int(text) + 1
            runs = (max(len(job.items) * each, int(job.cut.open_seconds or 0) + each) for job in batch.jobs)
            sums = (seconds + _SET_UP_SECONDS for seconds in runs)
            submission.set_each(command, [str(min(total, 2**31 - 1)) for total in sums])
    return min(limits, default=None)


def _enlarge_requests(submission: Submission, parallel: Sequence[int], staged_kib: Sequence[int]) -> None:
    """The file asks for what one item needs. `staged_kib` is for the inputs that each job has to hold."""
    for resource, unit in (("cpus", ""), ("memory", "m"), ("disk", "k")):
        given = submission.expand(0, f"MY.Request{resource}") or submission.expand(0, f"request_{resource}")
        usual = str(htcondor2.param.get(f"JOB_DEFAULT_REQUEST{resource}", ""))
        if not (own := given or usual) or (not given and "usage" in usual.lower()):
            continue  # it follows what the whole job uses
        size = size_in(unit or "k", own)
        # A job that asks for more cannot take over the slot of one before it, so a trifle is not added.
        more = [kib if resource == "disk" and given and kib > (size or 0) / 10 else 0 for kib in staged_kib]
        if max(parallel) > 1 or any(more):
            texts = [
                f"({own}) * {count} + {kib}" if size is None else f"{size * count + kib}{unit.upper()}"
                for count, kib in zip(parallel, more, strict=True)
            ]
            submission.set_each(f"request_{resource}", texts)


def _kib_in(inbox: Path) -> int:
    staged = (path for path in inbox.glob("*/**/*") if path.is_file())
    return sum(path.stat().st_size for path in staged) // KIB


def _pack(folder: Path, plans: list[dict[str, Any]], terms: dict[str, Any], *, transfers: bool) -> list[str]:
    """Fill the bundle's folder. Returns the inputs that all its items share, which travel once."""
    for made in (folder, folder / INBOX, folder / OUTBOX):
        made.mkdir(exist_ok=True)
    (folder / RESULTS).touch()  # made now, since NFS caches a file's absence for a while
    inputs = [plan.pop("inputs") for plan in plans]
    nested = {path: name for plan in plans for path, name in plan.pop("nested").items()}
    shared = set(inputs[0]).intersection(*inputs) - nested.keys() if transfers else set()
    common = [
        path
        for path in inputs[0]
        if path in shared
        and ("://" in path or (os.path.exists(path) and not UNSAFE_IN_FILE_LIST.search(path)))
    ]
    for plan, own in zip(plans, inputs, strict=True):
        for path in own if transfers else ():
            if path in common:
                continue
            if os.path.exists(path):
                target = folder / INBOX / str(plan["index"]) / nested.get(path, os.path.basename(path))
                target.parent.mkdir(parents=True, exist_ok=True)
                found_files.link(path, target)
            else:
                plan["missing"] = path
    names = [name for path in common for name in found_files.arrivals(path)]
    (folder / PLAN).write_text(json.dumps({**terms, "common": names, "items": plans}))
    return common
