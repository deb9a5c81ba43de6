"""The `htco` command as a user runs it, with its own state folder and work folder."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from tests.pool import forking
from tests.pool.private_pool import CHECKOUT, run, succeeded
from tests.waiting import wait_for

HTCO = [sys.executable, "-P", "-m", "orchestrator"]


def get(url):
    """The text at a loopback address, whatever proxy the environment names."""
    with build_opener(ProxyHandler({})).open(url, timeout=60) as response:
        return response.read().decode()


class Htco:
    def __init__(self, pool, folder, **settings):
        """Settings are given by name, as in config.toml: Htco(pool, folder, cap=20)."""
        self.pool = pool
        self.home = folder / "home"
        self.work = folder / "work"
        self.work.mkdir()
        self.env = pool.env | {"PYTHONPATH": str(CHECKOUT), "HTCO_HOME": str(self.home)}
        for name, value in ({"listen": "127.0.0.1:0", "use_systemd": False} | settings).items():
            self.env[f"HTCO_{name.upper()}"] = value if isinstance(value, str) else json.dumps(value)
        self._started = []

    def __call__(self, *arguments, check=True, **options):
        """Run a command to its end. It must exit with 0 unless check=False."""
        can_fork = options.keys() <= {"env", "cwd", "input"}
        options = {"env": self.env, "cwd": self.work} | self.pool.identity | options
        if not can_fork or options["env"].get("PYTHONPATH") != str(CHECKOUT):
            return run([*HTCO, *arguments], check=check, **options)
        result = forking.run(list(map(str, arguments)), **options)
        return succeeded(result) if check else result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def submit_all(self, options_by_name):
        """Each NAME.sub with its options, in one process, which is quicker. Returns its warnings."""
        program = (
            "from orchestrator import submit\nfor name, more in {!r}.items(): submit(name + '.sub', **more)"
        )
        command = [sys.executable, "-P", "-c", program.format(options_by_name)]
        return run(command, env=self.env, cwd=self.work, **self.pool.identity).stderr

    def write(self, name, text):
        """Put a file in the work folder, executable if it is a script."""
        path = self.work / name
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)
        os.chown(path, self.work.stat().st_uid, -1)
        return path

    def start(self, *arguments, env=None, cwd=None):
        """Start a command in the background. Its output goes to the file `.output` of the result."""
        output = self.work.parent / f"{arguments[0]}-{len(self._started)}.out"
        with output.open("w") as file:
            process = subprocess.Popen(
                [*HTCO, *map(str, arguments)],
                env=env or self.env,
                cwd=cwd or self.work,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **self.pool.identity,
            )
        process.output = output
        self._started.append(process)
        return process

    def serve(self):
        """Start `htco serve` and return its process once it has announced itself."""
        process = self.start("serve")

        def announced():
            assert process.poll() is None, process.output.read_text()
            return self.service.get("pid") == process.pid

        wait_for(announced, "the service")
        return process

    @property
    def service(self):
        """The running service's `pid` and `url`; empty without one."""
        try:
            return json.loads((self.home / "service.json").read_text())
        except FileNotFoundError:
            return {}

    def get(self, path):
        return get(self.service["url"].rstrip("/") + path)

    def page(self, path):
        self("status")  # It makes the token.
        headers = {"Authorization": f"Bearer {(self.home / 'page-token').read_text().strip()}"}
        return get(Request(self.service["url"].rstrip("/") + path, headers=headers))

    def service_processes(self):
        """The supervisor and all below it; none if service.json has outlived it."""
        with suppress(KeyError, psutil.Error):
            supervisor = psutil.Process(int(self.service["pid"]))
            if supervisor.environ().get("HTCO_HOME") == str(self.home):
                return [supervisor, *supervisor.children(recursive=True)]
        return []

    def close(self):
        processes = self.service_processes()
        if self.service:
            self("stop", check=False)
        for process in [*self._started, *processes]:
            with suppress(psutil.Error):
                process.kill()
        for process in self._started:
            process.wait()
