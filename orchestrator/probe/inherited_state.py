"""Carries the job's environment and ignored signals past sh and Python, which both alter them.

sh adds PWD or SHLVL and drops exported functions; Python adds LC_CTYPE and ignores SIGPIPE.
"""

import _signal as signal  # type: ignore[import-not-found]
import binascii
import os
import sys
import zlib

LONGEST_VARIABLE = 128_000  # Linux refuses to start a program with a longer one
CANNOT_EXECUTE = 127
BUNDLE = "htco-bundles-need-python3"  # stands for the program; without Python, sh reports it as not found


def save(shell_pid: str) -> None:
    """Print what the shell was started with. Any failure here makes the job run bare."""
    with open("/proc/" + shell_pid + "/status", "rb") as status:
        ignored = status.read().split(b"SigIgn:")[1].split()[0]
    with open("/proc/" + shell_pid + "/environ", "rb") as environ:
        saved = binascii.b2a_base64(zlib.compress(ignored + b"\0" + environ.read(), 1))
    if len(saved) < LONGEST_VARIABLE:
        sys.stdout.buffer.write(saved)


def inherited() -> "tuple[int, dict[bytes, bytes]]":
    """The mask of ignored signals, and the environment."""
    ignored, *entries = zlib.decompress(binascii.a2b_base64(os.environ["_HTCO_SAVED"])).split(b"\0")
    pairs = (entry.partition(b"=") for entry in entries)
    return int(ignored, 16), {name: value for name, equals, value in pairs if name and equals}


def restore_dispositions() -> None:
    """Give the signals that Python changes the dispositions that the job inherited."""
    ignored = inherited()[0]
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_IGN if ignored >> (number - 1) & 1 else signal.SIG_DFL)


def become(command: "list[str]", blocked: "set[int]") -> str:
    """Replace this process with the job. Returns only on failure, with its cause."""
    if command[0] == BUNDLE:
        try:
            from .runner import main

            main(blocked, *command[1:])
        except Exception as error:
            os.write(2, f"htco: {type(error).__name__}: {error!s}\n".encode(errors="replace"))
        os._exit(CANNOT_EXECUTE)
    restore_dispositions()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, blocked)
    try:
        os.execve(command[0], command, inherited()[1])
    except OSError as error:
        failure = cannot_execute(command[0], error.errno or 0)
    os.write(2, f"htco: {failure}\n".encode())
    return failure


def cannot_execute(program: str, errno: int) -> str:
    return f"Failed to execute {program!a}: {os.strerror(errno)}"


def run_bare(command: "list[str]", blocked: "set[int]") -> None:
    become(command, blocked)
    os._exit(CANNOT_EXECUTE)
