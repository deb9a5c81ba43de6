"""Turns a batch's jobs into bundles. Each gets a folder, which is also its initialdir.

The folder lies beside the user's files: a node without file transfer can reach those, but
perhaps not the state folder. With file transfer, HTCondor carries the inbox and the outbox.
"""

import json
import os
import re
from collections import deque
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from orchestrator.calls import RESULT
from orchestrator.condor.language import paths, quoting, remaps
from orchestrator.condor.submit import bundle_rules, containers, launcher, wrap
from orchestrator.condor.submit.submission import Submission
from orchestrator.condor.submit.wrap import UNSAFE_IN_FILE_LIST
from orchestrator.core.recovery.fallbacks import Launch, Omission
from orchestrator.core.submitting.batches import Batch
from orchestrator.errors import InputError
from orchestrator.probe.inherited_state import BUNDLE
from orchestrator.probe.runner import PLAN, RESULTS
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
            plans = [_plan(next(expanded), index) for index, _ in job.items]
            own = _share_calls(plans, batch.description.private_folder) if batch.description.function else []
            limits = {"seconds": job.seconds, "item_seconds": item_seconds, "shared_domain": domain}
            common = _pack(root / job.token, plans, limits | {"calls": bool(own)}, transfers=transfers)
            jobs.append((plans[0], common + [os.path.relpath(path, root / job.token) for path in own]))
    except OSError as error:
        raise InputError(f"A bundle cannot be prepared: {error}.") from error

    firsts = [first for first, _ in jobs]
    for command in filter(submission.get, _RELATIVE_TO_INITIALDIR):
        if path := submission.expand(0, command):
            submission.set_each(command, [os.path.join(first["folder"], path) for first in firsts])
    if not submission.get("description"):  # what condor_q shows instead of the command
        names = [os.path.basename(first["program"]) for first in firsts]
        shown = [f"{name}, {len(job.items)} items" for name, job in zip(names, batch.jobs, strict=True)]
        submission.set_each("description", shown)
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
            sums = (len(job.items) * (int(text) + 1) + _SET_UP_SECONDS for job in batch.jobs)
            submission.set_each(command, [str(min(total, 2**31 - 1)) for total in sums])
    return min(limits, default=None)


def _plan(commands: dict[str, str], index: int) -> dict[str, Any]:
    job = {name: commands.get(name, "").strip() for name in bundle_rules.OF_ITEM}
    for name in ("arguments", "environment"):
        if (name == "arguments" or job[name].startswith('"')) and not quoting.has_valid_quotes(job[name]):
            raise InputError(f"Item {index} has a stray quote in {name}.")
    folder = paths.working_folder(job, os.getcwd()).rstrip("/") or "/"
    sent = paths.sends_executable(job["transfer_executable"])
    program = os.path.join(os.getcwd(), job["executable"]) if sent else job["executable"]
    streams = {name: os.path.join(folder, job[name] or os.devnull) for name in ("input", "output", "error")}
    inputs = [
        name if "://" in name else os.path.join(folder, name) for name in _listed(job["transfer_input_files"])
    ]
    inputs += [path for path in (program if sent else os.devnull, streams["input"]) if path != os.devnull]
    keeps_paths = not paths.is_false(job["preserve_relative_paths"] or "false")
    nested = {
        os.path.join(folder, name): os.path.normpath(name)
        for name in _listed(job["transfer_input_files"])
        if keeps_paths and "/" in os.path.normpath(name) and not re.match(r"/|.*\.\.|.*://", name)
    }
    rules = remaps.parse(job["transfer_output_remaps"])
    remapped = {
        name: os.path.join(folder, paths.remapped(job, name))
        for name in ("output", "error")
        if rules and streams[name] != os.devnull
    }
    return {
        "index": index,
        "program": program,
        "sent": sent,
        "arguments": quoting.split_arguments(job["arguments"]),
        "environment": quoting.split_variables(job["environment"]),
        "folder": folder,
        **streams,
        "inputs": list(dict.fromkeys(inputs)),
        "nested": nested,  # the inputs that arrive in a folder, with their paths there
        "keeps_paths": keeps_paths,
        "missing": None,
        "outputs": _listed(job["transfer_output_files"]) if job["transfer_output_files"] else None,
        **({"remapped": remapped} if remapped else {}),
        "remaps": {name: remaps.apply(rules, name) for name in rules},
    }


def _share_calls(plans: list[dict[str, Any]], private_folder: str) -> list[str]:
    """Take the files of `map` out of the items' plans, and return them: one interpreter reads them for all.

    The runner packs what each call writes, so it needs no files of its own either.
    """
    own: dict[str, None] = {}
    for plan in plans:
        own |= {path: None for path in plan["inputs"] if os.path.dirname(path) == private_folder}
        plan["inputs"] = [path for path in plan["inputs"] if path not in own]
        plan["outputs"] = plan["outputs"] and [
            name for name in plan["outputs"] if not name.startswith(RESULT)
        ]
        plan |= {"output": os.devnull, "error": os.devnull}
        plan.pop("remapped", None)
    return list(own)


def _listed(text: str) -> list[str]:
    return [name.strip() for name in text.strip('"').split(",") if name.strip()]


def _pack(folder: Path, plans: list[dict[str, Any]], limits: dict[str, Any], *, transfers: bool) -> list[str]:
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
                _stage(path, target)
            else:
                plan["missing"] = path
    names = [name for path in common for name in _arrivals(path)]
    (folder / PLAN).write_text(json.dumps({**limits, "common": names, "items": plans}))
    return common


def _arrivals(path: str) -> list[str]:
    """Return the names that an input has in the sandbox."""
    if "://" in path:
        return [os.path.basename(urlsplit(path).path)]
    return os.listdir(path) if path.endswith("/") else [os.path.basename(path)]


def _stage(source: str, target: Path) -> None:
    """A folder is rebuilt from links to its files, since HTCondor follows no link to a folder."""
    if os.path.isdir(source):
        target.mkdir(exist_ok=True)
        for entry in os.scandir(source):
            if not (entry.is_symlink() and entry.is_dir()):
                _stage(entry.path, target / entry.name)
    else:
        target.unlink(missing_ok=True)
        target.symlink_to(source)
