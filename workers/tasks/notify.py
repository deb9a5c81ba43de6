"""Run a sweep's --on-finish command and send its --notify messages, each in a process of its own."""

import json
import logging
import os
import subprocess
import sys
from contextlib import suppress
from functools import partial

from orchestrator.core.records import staleness
from orchestrator.core.sweeps.notices import MOST_TRIES, NoticeText, command_failure, masked, with_remarks
from orchestrator.files.records import census
from orchestrator.store.sweeps import notices, sweeps
from orchestrator.store.tables import Notice
from orchestrator.system.processes import die_with
from workers.runtime.context import Context

log = logging.getLogger(__name__)

_AT_ONCE = 8
_JUDGE_SECONDS = 15
_COMMAND_SECONDS = 3600
_URL_SECONDS = 120
_QUICK_SECONDS = 0.5
# The folder is entered by the child, since it may hang.
# The guard reads a pipe that only the worker holds. When the worker dies, it ends each process group of
# the command's session, its own last, so that the next worker's copy runs alone.
_IN_FOLDER = """exec 3<&0 </dev/null
{
  read -r _ <&3
  for stat in /proc/[0-9]*/stat; do
    read -r line <"$stat" && set -- ${line##*) } || continue
    if test "$4" = $$ && test "$3" != $$; then kill -s KILL -- "-$3"; fi
  done 2>/dev/null
  kill -s KILL 0
} &
guard=$!
(cd "$1" || exit 97; exec sh -c "$2" 3<&-)
status=$?
kill "$guard"
exit "$status"
"""
_NO_FOLDER = 97


def notify(context: Context) -> None:
    """A notice is closed only after its process has ended, so a crash has it sent again."""
    with context.store.read() as session:
        waiting = notices.waiting(session, context.name)
    now = context.clock()
    under_way = context.memory.senders
    for notice in waiting:
        if notice.id in under_way:
            _look_at(context, notice, now)
        elif notice.tries >= MOST_TRIES:
            log.warning("Giving up on %s, after %d tries.", _in_words(notice), notice.tries)
            what = (
                "--on-finish command could not be run"
                if notice.command
                else f"message to {masked(notice.url or '')} could not be sent"
            )
            _close(context, notice, f"Its {what} in {notice.tries} tries. See the service's log.")
        elif notice.not_before <= now and len(under_way) < _AT_ONCE:
            with context.store.write() as session:
                notices.note_try(session, notice.id, now)
            seconds = _COMMAND_SECONDS if notice.command else _URL_SECONDS
            under_way[notice.id] = (_start(notice, _with_staleness(context, notice.message)), now + seconds)
            if notice.command:  # one that cannot start says so at once, while `htco run` is still there
                with suppress(subprocess.TimeoutExpired):
                    under_way[notice.id][0].wait(_QUICK_SECONDS)
                    _look_at(context, notice, now)


def _with_staleness(context: Context, message: NoticeText) -> NoticeText:
    """A sweep that has ended is done, but need not be current."""
    with context.store.read() as session:
        sweep = sweeps.find(session, message.variables["SWEEP_NAME"])
    if sweep is None:
        return message
    status = census.status(context.store, sweep, context.clock(), _JUDGE_SECONDS)
    return with_remarks(message, staleness.remarks(sweep.name, status), status.stale + status.unchecked)


def _start(notice: Notice, message: NoticeText) -> subprocess.Popen[bytes]:
    arguments = [sys.executable, "-P", "-m", "orchestrator.host.messaging"]
    if notice.command:
        arguments = ["/bin/sh", "-c", _IN_FOLDER, "sh", notice.folder, notice.command]
    process = subprocess.Popen(
        arguments,
        env=os.environ | message.variables,
        stdin=subprocess.PIPE,
        stderr=None if notice.command else subprocess.DEVNULL,  # a traceback might show the URL
        start_new_session=True,
        preexec_fn=partial(die_with, os.getpid()),
    )
    if notice.url and process.stdin:
        with suppress(BrokenPipeError), process.stdin as pipe:
            pipe.write(json.dumps([notice.url, message.title, message.summary[:4000]]).encode())
    return process


def _look_at(context: Context, notice: Notice, now: float) -> None:
    process, deadline = context.memory.senders[notice.id]
    status = process.poll()
    if status is None:
        if now > deadline:
            log.warning("Killing %s, which has run too long.", _in_words(notice))
            process.kill()  # the guard ends the rest, once its pipe is closed
        return
    del context.memory.senders[notice.id]
    if process.stdin:
        process.stdin.close()
    log.log(
        logging.WARNING if status else logging.INFO, "%s ended with status %d.", _in_words(notice), status
    )
    # A command that has run is not run again for failing: it may not be safe to repeat.
    if not status or (notice.command and status != _NO_FOLDER):
        _close(context, notice, command_failure(status) if status else None)


def _close(context: Context, notice: Notice, failure: str | None) -> None:
    with context.store.write() as session:
        notices.close(session, notice.id)
        if failure and (sweep := sweeps.find(session, notice.message.variables["SWEEP_NAME"])):
            notices.note_failure(session, sweep, failure, context.clock())


def _in_words(notice: Notice) -> str:
    what = "the --on-finish command" if notice.command else f"the message to {masked(notice.url or '')}"
    return f"sweep={notice.message.variables['SWEEP_NAME']} {what}"
