"""A handle on a pool that deploy/pool runs."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from unittest import mock

import htcondor2
import psutil

from tests.waiting import wait_for

CHECKOUT = Path(__file__).parents[2]
OLD, NEW = VERSIONS = ("23.9", "25.14")
SECOND_SCHEDD = "s2@localhost"
SECOND_HOST = "hostb"
MEMBER = "bob"
_FREEZABLE = ("schedd", "schedd2", "startd", "startd2", "node2/startd")
# With these a pool also takes jobs from MEMBER, whom it knows by a token: see Pool.as_member.
MEMBER_KNOBS = {
    "SEC_DEFAULT_AUTHENTICATION_METHODS": "FS, IDTOKENS",
    "SEC_TOKEN_POOL_SIGNING_KEY_FILE": "$(SEC_PASSWORD_DIRECTORY)/POOL",
    "TRUST_DOMAIN": "localhost",
    "ALLOW_WRITE": f"$(ALLOW_WRITE) {MEMBER}@localhost",
}


def run(command, *, check=True, **options):
    """Like subprocess.run, with text captured and shown when the command fails."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    return succeeded(result) if check else result


def succeeded(result):
    assert result.returncode == 0, (
        f"{result.args} exited with {result.returncode}:\n{result.stdout}\n{result.stderr}"
    )
    return result


class Pool:
    def __init__(
        self, folder, *features, version=None, zone=None, second_startd=False, second_schedd=False, **knobs
    ):
        """`features` are deploy/pool's options, and `zone` is the daemons' TZ."""
        self.folder = folder
        self.identity = {}  # whom commands run as, in subprocess's arguments
        self.version = version or os.environ.get("POOL_HTCONDOR") or NEW
        self._settings = {"POOL_HTCONDOR": self.version} | ({"TZ": zone} if zone else {})
        self.config = folder / "condor_config"
        flags = ["--second-startd"] * second_startd + ["--second-schedd"] * second_schedd
        self._script("start", *flags, *features, *(f"{name}={value}" for name, value in knobs.items()))
        path = self._script("run", "printenv", "PATH").stdout.strip()
        self._variables = {"CONDOR_CONFIG": str(self.config), "PATH": path}

    def _script(self, verb, *arguments):
        return run([CHECKOUT / "deploy/pool", verb, self.folder, *arguments], env=os.environ | self._settings)

    @property
    def env(self):
        """A whole environment for a child process that is to use this pool."""
        return {**os.environ, **self._variables}

    def run(self, *command, **options):
        return run(command, env=self.env, **self.identity, **options)

    def as_member(self):
        """The same pool as a second user reaches it. The schedd makes that user the Owner of their jobs."""
        token = self.folder / MEMBER / "token"
        token.parent.mkdir(mode=0o700, exist_ok=True)
        token.touch(mode=0o600)
        token.write_text(self.run("condor_token_create", "-identity", f"{MEMBER}@localhost").stdout)
        member = copy(self)
        member._variables = self._variables | {
            "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
            "_CONDOR_SEC_TOKEN_DIRECTORY": str(token.parent),
        }
        return member

    def submit(self, description, *arguments, cwd=None):
        """Submit as a person would, with condor_submit. Return the cluster's id."""
        result = self.run("condor_submit", "-terse", *arguments, input=description, cwd=cwd or self.folder)
        return int(result.stdout.split(".")[0])

    def queue(self, *attributes, constraint="true"):
        """The queue's ads, as dictionaries."""
        names = ",".join(["ClusterId", "ProcId", "JobStatus", *attributes])
        result = self.run("condor_q", "-allusers", "-json", "-attributes", names, "-constraint", constraint)
        return json.loads(result.stdout or "[]")

    def with_machines(self, count):
        """The schedd answers before the collector has heard of any machine."""
        names = ("condor_status", "-af", "Machine")
        wait_for(lambda: len(set(self.run(*names, check=False).stdout.split())) == count, "the machines")
        return self

    def clear(self):
        self.run("condor_rm", "-all", check=False)  # fails on an empty queue
        wait_for(lambda: not self.queue(), "an empty queue")

    def reconfigure(self, **knobs):
        with self.config.open("a") as config:
            config.writelines(f"{name}={value}\n" for name, value in knobs.items())
        self.run("condor_reconfig")
        for name, value in knobs.items():
            wait_for(lambda name=name, value=value: self._schedd_knob(name) == str(value), f"the new {name}")

    def _schedd_knob(self, name):
        return (
            self.run("condor_config_val", "-schedd", "-raw", name, check=False)
            .stdout.split("=", 1)[-1]
            .strip()
        )

    def find(self, daemon):
        """The process of "master", "schedd", "schedd2", "startd", "startd2", …; None while it is down.

        "node1/startd" is on that host. Signal it through the result, which checks that its pid has not gone
        to another process.
        """
        host, _, daemon = daemon.rpartition("/")
        pid_file = self.folder.resolve() / host / "master.pid"
        try:
            master = psutil.Process(int(pid_file.read_text()))
            if str(pid_file) not in master.cmdline():
                return None  # the file has outlived its master
            processes = [master, *master.children()]
        except (FileNotFoundError, ValueError, psutil.Error):
            return None
        for process in processes:
            with suppress(psutil.Error):
                words = process.cmdline()
                if "-local-name" in words:
                    if words[words.index("-local-name") + 1].lower() == daemon:
                        return process
                elif any(Path(word).name == f"condor_{daemon}" for word in words):
                    return process
        return None

    def process(self, daemon):
        """The process of a daemon that must be up."""
        process = self.find(daemon)
        assert process, f"The pool's {daemon} is down"
        return process

    def pid(self, daemon):
        """Never None, which psutil would take for the test itself."""
        return self.process(daemon).pid

    @contextmanager
    def aimed(self):
        """Aim this process's bindings, and the children that it starts, at the pool."""
        try:
            with mock.patch.dict(os.environ, self._variables):
                htcondor2.reload_config()
                yield self
        finally:
            htcondor2.reload_config()

    def stop(self):
        # A daemon that a test froze would never hear the order to quit.
        for daemon in filter(None, map(self.find, _FREEZABLE)):
            with suppress(psutil.Error):
                daemon.resume()
        self._script("stop")
