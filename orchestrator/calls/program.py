"""Makes one call, or all of a bundle's: PROGRAM [--show|--debug] FUNCTION INPUTS OFFSET INDEX [--serve].

FUNCTION and INPUTS are files beside it. A call leaves the pickle of what it returned, or of what it raised.
Queued jobs get the newest copy of this program, so its arguments must never change.
"""

import atexit
import ctypes
import faulthandler
import io
import json
import os
import re
import socket
import sys
import threading
import traceback
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn

from . import CANNOT_START, LOOSE, RESULT, fingerprints, generators, pickling
from .opened import Opened

_FUNCTION = "_htco_function"  # a variable with the path of its file
_LAST_THREADS_SECONDS = 2


def main(here: str, names: dict[str, Any]) -> None:
    """`names` are the globals of `__main__`, or of its stand-in in a process that a call has spawned."""
    if names["__name__"] != "__main__":
        with open(os.environ[_FUNCTION], "rb") as file:
            pickling.load_function(file, names)
        return
    faulthandler.enable()
    # These make multiprocessing run this program again in a process that it spawns.
    names.update(__spec__=None, __file__=os.path.abspath(sys.argv[0]))
    arguments = sys.argv[:]
    if arguments[-1] == "--serve":
        _serve(here)
        _leave(0)
    # Without a shared file system, HTCondor takes the result from the job's folder.
    folder = os.path.join(here, LOOSE) if os.path.isdir(os.path.join(here, LOOSE)) else os.getcwd()
    trial = "".join(arguments[1:-4])
    _leave(_call(here, arguments[-4:], os.path.join(folder, RESULT + arguments[-1]), trial))


def _leave(code: int) -> NoReturn:
    """Python would wait for ever for a thread that a call has left behind."""
    timer = threading.Timer(_LAST_THREADS_SECONDS, _leave_threads_behind, [code])
    timer.daemon = True
    timer.start()
    sys.exit(code)


def _leave_threads_behind(code: int) -> None:
    if any(
        thread.is_alive() and not thread.daemon and thread is not threading.main_thread()
        for thread in threading.enumerate()
    ):
        atexit._run_exitfuncs()
        _flush()
        os._exit(code)


def _serve(here: str) -> None:
    with socket.socket(fileno=3) as line, line.makefile("rb") as requests:
        line.set_inheritable(False)
        for request in requests:
            command, folder, variables, result = json.loads(request)
            os.chdir(folder)
            os.environ.update(variables)
            line.sendall(bytes([_call(here, command[-4:], result)]))


@cache
def _function(path: str) -> Any:
    with open(path, "rb") as file:
        os.environ[_FUNCTION] = path
        return pickling.load_function(file, vars(sys.modules["__main__"]))


@cache
def _opened(here: str) -> Opened:
    return Opened(here)


@cache
def _checkpoint_code() -> "int | None":
    """The job's checkpoint_exit_code, after which HTCondor starts this program again."""
    with suppress(KeyError, OSError), open(os.environ["_CONDOR_JOB_AD"], "rb") as ad:
        if found := re.search(rb"(?im)^SuccessCheckpointExitCode = (\d+)$", ad.read()):
            return int(found[1])
    return None


def _call(here: str, arguments: list[str], result: str, trial: str = "") -> int:
    function_file, inputs, offset, index = arguments
    pid = os.getpid()
    opened = _opened(here)
    so_far = f"{result}.opened"
    if _checkpoint_code() is not None:
        opened.resume(so_far)
    try:
        function = _function(os.path.join(here, function_file))
        with open(os.path.join(here, inputs), "rb") as file:
            file.seek(int(offset))
            value = pickling.load(file)
        generators.begin(lambda: f"{index} {fingerprints.of_value(value)}".encode())
        data = pickling.dumps(returned := function(value)) + opened.of_call()
        if trial:
            print(f"It returned {repr(returned)[:10_000]}")
        code = 0
    except BaseException as error:  # a call's sys.exit() must not end the calls after it
        if os.getpid() != pid:
            raise  # the function has forked
        if isinstance(error, SystemExit) and error.code is not None and error.code == _checkpoint_code():
            opened.suspend(so_far)
            _flush()
            return int(error.code)
        data, code = _report(error)
        if trial == "--debug":
            _debug(error)
        opened.of_call()
    with open(os.open(result, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
    # A checkpoint in the spool has its own copy of that file, and this one would land among the user's.
    is_spent = code == 0 or os.path.basename(os.path.dirname(result)) != LOOSE
    if is_spent and _checkpoint_code() is not None:
        with suppress(FileNotFoundError):
            os.unlink(so_far)
    _flush()
    return code


def _report(error: BaseException) -> tuple[bytes, int]:
    """Print the traceback. Returns the exception's pickle, if it can be read back, and an exit code."""
    _flush()
    frames = error.__traceback__ and error.__traceback__.tb_next
    os.write(2, "".join(traceback.format_exception(type(error), error, frames)).encode(errors="replace"))
    data = b""
    with suppress(Exception):
        pickling.load(io.BytesIO(pickled := pickling.dumps(error)))
        data = pickled if isinstance(error, Exception) else b""
    if not isinstance(error, ModuleNotFoundError):
        return data, 1
    advice = "Install it there, name another interpreter with python=, or add it to transfer_input_files."
    where = f"{sys.executable} on {socket.gethostname()}"
    os.write(2, f"{where} has no module {error.name}. {advice}\n".encode(errors="replace"))
    return data, CANNOT_START


def _debug(error: BaseException) -> None:
    import pdb

    pdb.post_mortem(error.__traceback__)


def _flush() -> None:
    """Keep one call's buffered output from landing in the next call's."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    _libc().fflush(None)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
