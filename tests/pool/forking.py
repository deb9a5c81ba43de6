"""Runs `htco` commands in forks of a process that has its imports done, which are most of a command's cost.

HTCondor's bindings are left out, since they read their configuration when they are imported.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from importlib import import_module
from pathlib import Path

_IMPORTS = (
    *(
        "orchestrator.api",
        "orchestrator.cli.output",
        "orchestrator.cli.flags",
        "rich.live",
        "redis",
    ),
    *("alembic.command", "openpyxl", "cryptography.x509"),
)
_idle = defaultdict(list)


def run(arguments, *, env, cwd, input="", **identity):
    """As subprocess.run with its text captured. `identity` is whom it runs as, in subprocess's arguments."""
    idle = _idle[repr(identity)]
    if not idle:
        own = {"PYTHONPATH": str(Path(__file__).parents[2]), "LANG": "C.UTF-8"}
        own |= {name: text for name, text in env.items() if name == "PYTHONPYCACHEPREFIX"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        idle.append(
            subprocess.Popen([sys.executable, "-P", __file__], env=own, text=True, **pipes, **identity)
        )
    server = idle.pop()
    print(json.dumps([arguments, env, str(cwd), input]), file=server.stdin, flush=True)
    result = subprocess.CompletedProcess(arguments, *json.loads(server.stdout.readline()))
    idle.append(server)
    return result


def close():
    for server in (server for servers in _idle.values() for server in servers):
        server.communicate()
    _idle.clear()


def _serve():
    for name in _IMPORTS:
        import_module(name)
    assert "htcondor2" not in sys.modules
    for line in sys.stdin:
        arguments, env, cwd, text = json.loads(line)
        with (
            tempfile.TemporaryFile("w+") as given,
            tempfile.TemporaryFile("w+") as out,
            tempfile.TemporaryFile("w+") as err,
        ):
            given.write(text)
            given.seek(0)
            if not (child := os.fork()):
                _become(arguments, env, cwd, (given, out, err))
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            out.seek(0)
            err.seek(0)
            print(json.dumps([code, out.read(), err.read()]), flush=True)


def _become(arguments, env, cwd, streams):
    code = 1
    try:
        for number, stream in enumerate(streams):
            os.dup2(stream.fileno(), number)
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
        os.environ.clear()
        os.environ.update(env)
        time.tzset()
        os.chdir(cwd)
        sys.argv = ["htco", *arguments]
        import_module("orchestrator.cli").main()
    except SystemExit as end:
        code = end.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


if __name__ == "__main__":
    _serve()
