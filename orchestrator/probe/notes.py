"""The probe's reports, and the channels that carry them.

htco1 usage RUN LAUNCHED SECONDS FINAL FIGURE,FIGURE,... PID:NAME:STATE:THREADS,... STATE:REASON:COUNT,...
htco1 failed TEXT

A usage note may end in one more word, NAME=FIGURE,..., for figures that have no place in FIGURES.
"""

import _socket
import os

from .procfs import is_blocked, read

MARK = "htco1"
ATTRIBUTE = "ChirpHtcoUsage"
# Never change this: jobs that were queued before an upgrade send this order. New figures go by name.
FIGURES = (
    "cpu_user_seconds",
    "cpu_system_seconds",
    "peak_memory_bytes",
    "read_bytes",
    "write_bytes",
    "read_ops",
    "write_ops",
    "disk_read_bytes",
    "disk_write_bytes",
    "major_faults",
    "probe_cpu_seconds",
    "probe_memory_bytes",
    "cpu_wait_seconds",
    "samples",
    "low_samples",
    "blocked_samples",
    "max_cpu_cores",
    "memory_bytes",
    "max_memory_bytes",
    "swap_bytes",
    "max_swap_bytes",
    "threads",
    "max_threads",
    "cache_bytes",
    "max_cache_bytes",
    "oom_kills",
    "gpus_busy",
    "max_gpus_busy",
    "gpu_memory_bytes",
    "max_gpu_memory_bytes",
    "granted_cpus",
)
CHIRP_SECONDS = 2.0
LONGEST_NOTE = 989  # the narrower chirp channel carries 993 characters, quotes included


def word(text: str, length: int) -> str:
    return "".join(c if (c.isalnum() and c < "\x7f") or c in "._-+" else "_" for c in text[:length])


def cell(value: float) -> str:
    return f"{value:.3f}".rstrip("0").rstrip(".")


def usage_note(
    times: "tuple[int, float, float, bool]",
    figures: "dict[str, float]",
    processes: "list[tuple[int, str, str, int]]",
    waits: "dict[tuple[str, str], int]",
) -> str:
    """Figures that go by name are left out where they would make the note too long."""
    run, launched_at, seconds, final = times
    cells = [cell(figures[name]) if name in figures else "" for name in FIGURES]
    # Running and blocked processes say most; otherwise keep the order of the tree.
    shown = sorted(processes, key=lambda process: process[2] not in "RDI")[:6]
    commonest = sorted(waits.items(), key=lambda wait: (not is_blocked(*wait[0]), -wait[1]))[:5]
    note = " ".join(
        (
            f"{MARK} usage {run} {launched_at:.2f} {seconds:.2f} {final:d}",
            ",".join(cells).rstrip(","),
            ",".join(f"{pid}:{word(name, 15)}:{state}:{count}" for pid, name, state, count in shown) or "-",
            ",".join(f"{state}:{word(reason, 32)}:{count}" for (state, reason), count in commonest) or "-",
        )
    )
    separator = " "
    for name in sorted(set(figures) - set(FIGURES)):
        named = f"{separator}{name}={cell(figures[name])}"
        if len(note) + len(named) <= LONGEST_NOTE:
            note += named
            separator = ","
    return note


class Channel:
    """Chirp to the event log or to the job's ad; failing that, a file beside the launcher's original."""

    def __init__(self, to_event_log: bool, folder: str, key: str = "") -> None:
        self.to_event_log = to_event_log
        self.folder = folder
        lines = (line.partition(" = ") for line in read(os.environ.get("_CONDOR_JOB_AD", "")).splitlines())
        ad = {name: value for name, _, value in lines if value.isdigit()}
        self.run = int(ad.get("JobCurrentStartDate", 0))
        self.granted_cpus = int(ad.get("CpusProvisioned", 1))
        self.job_id = ad.get("ClusterId", "0") + "." + ad.get("ProcId", "0")
        self.name = "k" + key if key else self.job_id  # a container may hide the ad

    def send(self, note: str) -> None:
        if self.to_event_log and chirp("ulog", note):
            return
        quoted = '"' + note.replace("\\", "\\\\").replace('"', '\\"') + '"'
        # The ad's last note shows only in history, which the service skips if it has an event log.
        if not chirp("set_job_attr_delayed", ATTRIBUTE, quoted) or self.to_event_log:
            self._leave(note)

    def _leave(self, note: str) -> None:
        name = f"{self.name}-{os.urandom(6).hex()}"
        try:
            with open(f"{self.folder}/.{name}", "w") as file:
                file.write(note)
            os.rename(f"{self.folder}/.{name}", f"{self.folder}/{name}")
        except OSError:
            pass  # not shared with this node


def chirp(*words: str) -> bool:
    """One request to this job's own starter."""
    line = " ".join(text.replace("\\", "\\\\").replace(" ", "\\ ") for text in words)
    try:
        host, port, cookie = read(os.environ["_CONDOR_CHIRP_CONFIG"]).split()
        connection = _socket.socket(_socket.AF_INET6 if ":" in host else _socket.AF_INET)
    except (KeyError, OSError, ValueError):
        return False
    try:
        connection.settimeout(CHIRP_SECONDS)
        # As bytes, since a str would load the idna codec.
        connection.connect((host.strip("[]").encode(), int(port)))
        for request in ("cookie " + cookie, line):
            connection.sendall(request.encode() + b"\n")
            if int(connection.recv(100)) < 0:
                return False
        return True
    except (OSError, ValueError):
        return False
    finally:
        connection.close()
