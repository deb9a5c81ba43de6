"""A private PostgreSQL server on a Unix socket."""

import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import psycopg

from tests.waiting import wait_for


class Server:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="pg-", dir="/tmp"))  # a socket's path must be short
        self._numbers = count()
        initdb = [
            "initdb",
            "--no-sync",
            "--auth=trust",
            "--username=htco",
            "-E",
            "UTF8",
            self.folder / "data",
        ]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL)
        self.start()

    def start(self):
        options = ["-D", self.folder / "data", "-k", self.folder, "-h", "", "-F"]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(["postgres", *options], stdout=log, stderr=log)

        def answers():
            assert self._process.poll() is None, (self.folder / "log").read_text()
            with suppress(psycopg.OperationalError):
                self.execute("SELECT 1")
                return True

        wait_for(answers, "PostgreSQL", every_seconds=0.05)

    def url(self, database):
        return f"postgresql://htco@/{database}?host={self.folder}"

    def execute(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            connection.execute(statement)

    def create_database(self):
        """Returns the URL of a new, empty one."""
        name = f"htco{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def stop(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)
