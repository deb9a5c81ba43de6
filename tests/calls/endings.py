"""What a script of the corpus ends with: map its function, call it directly, and print both as JSON."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from orchestrator.errors import InputError


def without_a_pool(ways):
    """Each way says whether the calls are bundled, and whether the node shares the script's files."""
    from orchestrator.condor.language.expansion import expand_item
    from orchestrator.condor.language.quoting import split_arguments
    from orchestrator.inputs.mapped import call_inputs, functions, parcels

    main = sys.modules["__main__"]
    try:
        mapped = functions.describe(
            "s", parcels.of(main.f, main.inputs), call_inputs.keyed(main.inputs), None, {}, ()
        )
        rows = list(mapped.source.rows)
    except InputError as error:
        return _leave({"refused": str(error)})
    mapped.write_start()
    getattr(main, "meanwhile", int)()
    description = mapped.source.description
    wanted = ["executable", "arguments", "transfer_input_files"]
    jobs = [expand_item(description, index, row, wanted, first_cluster=1) for index, row in enumerate(rows)]
    commands = [[job["executable"], *split_arguments(job["arguments"])] for job in jobs]
    found = []
    for is_bundled, is_shared in ways:
        with contextlib.nullcontext(os.getcwd()) if is_shared else _sandbox(jobs) as folder:
            its = commands if is_shared else [[os.path.basename(one[0]), *one[1:]] for one in commands]
            its = [[f"{folder}/{one[0]}", *one[1:]] for one in its]
            paths = list((_in_a_bundle if is_bundled else _one_by_one)(its, folder))
            found.append([path.read_bytes() for path in paths])
    identity = [description.function, *([*row.macros.values()] for row in rows)]
    return _leave(
        {"identity": identity, "mapped": [list(map(_loaded, one)) for one in found], "direct": _direct(main)}
    )


def on_the_pool(**options):
    import orchestrator

    main = sys.modules["__main__"]
    sweep = orchestrator.map(main.f, main.inputs, **options)
    getattr(main, "meanwhile", int)()
    mapped = list(map(_shown, sweep.results(return_exceptions=True)))
    jobs = [[attempt.job_id for attempt in item.attempts] for item in sweep.items()]
    return _leave({"identity": [sweep.name, jobs], "mapped": [mapped], "direct": _direct(main)})


@contextlib.contextmanager
def _sandbox(jobs):
    """It has the job's files and the data that a user would transfer. The script's folder is out of sight."""
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        sent = {
            name for job in jobs for name in (job["executable"], *job["transfer_input_files"].split(", "))
        }
        for path in (*sent, *Path().glob("*.json")):
            shutil.copy(path, folder)
        os.rename(home, f"{home}-away")
        try:
            yield folder
        finally:
            os.rename(f"{home}-away", home)


def _one_by_one(commands, folder):
    for command in commands:
        subprocess.run(command, cwd=folder, env={}, stdout=2, timeout=200)
        yield next(Path(folder).rglob(f"htco-result-{command[-1]}"))


def _in_a_bundle(commands, folder):
    ours, theirs = socket.socketpair()
    start = ["/bin/sh", "-c", 'exec "$@" 3<&0 0</dev/null', "sh", *commands[0], "--serve"]
    with subprocess.Popen(start, cwd=folder, env={}, stdin=theirs, stdout=2), ours:
        theirs.close()
        for command in commands:
            path = Path(folder, f".htco-bundled-{command[-1]}")
            ours.sendall(json.dumps([command, folder, {}, str(path)]).encode() + b"\n")
            assert ours.recv(1)
            yield path


def _loaded(data):
    import io

    from orchestrator.calls import pickling

    return _shown(pickling.load(io.BytesIO(data)))


def _direct(main):
    found = []
    for value in main.inputs:
        try:
            found.append(_shown(main.f(value)))
        except Exception as error:
            found.append(_shown(error))
    return found


def _shown(value):
    """The id of the class shows whether `isinstance` and `except` would know it."""
    fields = vars(value) if isinstance(value, Exception) else None
    whole = (
        value.to_dict() if hasattr(value, "to_dict") else value.tolist() if hasattr(value, "tolist") else None
    )
    return [id(type(value)), repr((value, fields, whole))]


def _leave(report):
    """The direct call may have left a thread."""
    print(json.dumps(report), flush=True)
    if "ipykernel" not in sys.modules:
        os._exit(0)
