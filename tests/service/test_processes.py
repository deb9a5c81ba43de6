"""Deadlines, the schedd's lock, early polls and the state folder's host, with real processes and files."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import fakeredis
import psutil
import pytest

from orchestrator.errors import HtcoError, InputError, UnavailableError
from orchestrator.host import service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.system import bounded
from orchestrator.system.processes import Fork, call_in_child
from tests.waiting import wait_for
from workers.runtime import wakeups
from workers.runtime.lock import schedd_lock


def test_a_call_that_blocks_in_c_is_killed_at_its_deadline():
    with pytest.raises(UnavailableError, match="The schedd gave no answer"):
        call_in_child(lambda: ctypes.PyDLL(None).sleep(1000), seconds=0.2, what="The schedd")


def test_a_childs_result_error_or_death_comes_back():
    def refuse():
        raise InputError("no")

    assert call_in_child(lambda: "x" * 10**6, seconds=60, what="It") == "x" * 10**6
    with pytest.raises(InputError, match="no"):
        call_in_child(refuse, seconds=60, what="It")
    with pytest.raises(UnavailableError, match="was killed"):
        call_in_child(lambda: os.kill(os.getpid(), signal.SIGKILL), seconds=60, what="It")


def test_an_unforeseen_error_comes_back_with_its_traceback():
    with pytest.raises(RuntimeError, match=r"(?s)Traceback.*ZeroDivisionError"):
        call_in_child(lambda: 1 / 0, seconds=60, what="It")


def test_a_child_that_stops_in_mid_message_can_be_given_up_and_is_reaped():
    def wait():
        if child.is_silent_for(0):
            raise TimeoutError

    with Fork(lambda send: send(bytes(10**7))) as child:
        assert not child.is_silent_for(60)
        process = psutil.Process(child.pid)
        process.suspend()
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED, every_seconds=0.01)
        with pytest.raises(TimeoutError):
            child.receive(wait, EOFError())
    assert not process.is_running()


def test_a_transfer_has_as_long_as_it_moves_data(tmp_path):
    def copy():
        end = time.monotonic() + 4  # beyond the alarm that ends a plain call
        while time.monotonic() < end:
            (tmp_path / "file").write_text("x")
            time.sleep(0.05)
        return "copied"

    assert call_in_child(copy, seconds=1, what="It", transfers=True) == "copied"
    with pytest.raises(UnavailableError, match="gave no answer"):
        call_in_child(signal.pause, seconds=0.1, what="It", transfers=True)


def test_a_streams_values_and_warnings_arrive_before_its_error():
    def produce():
        yield from range(3)
        warnings.append("late")
        raise FileNotFoundError("gone")

    warnings, values = ["early"], []
    with pytest.raises(FileNotFoundError, match="gone"):
        values.extend(bounded.stream(produce, "It", "", warnings))
    assert (values, warnings) == ([0, 1, 2], ["early", "late"])


def test_a_stream_outlives_the_thread_that_began_it():
    values = bounded.stream(lambda: range(10**5), "It", "", [])
    with ThreadPoolExecutor() as threads:
        assert threads.submit(next, values).result() == 0
    assert list(values) == list(range(1, 10**5))


HOLDER = """
import os, signal, sys
from orchestrator.system.processes import call_in_child
from workers.runtime.lock import schedd_lock

def submitter():
    print(os.getpid(), flush=True)
    os.kill(os.getppid(), signal.SIGSTOP)
    os.kill(os.getpid(), signal.SIGSTOP)

with schedd_lock(sys.argv[1], 0.5):
    call_in_child(submitter, seconds=1000, what="It")
"""


def test_a_stopped_holder_and_its_submitter_are_dead_before_the_lock_passes_on(tmp_path, pytestconfig):
    command = [sys.executable, "-c", HOLDER, tmp_path / "lock"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) as holder:
        assert holder.stdout.readline()
        with schedd_lock(tmp_path / "lock", 60):
            assert holder.stdout.read() == b""  # both have closed the pipe
            assert holder.wait() == -signal.SIGKILL


def test_only_changes_of_state_bring_an_early_poll_and_not_before_the_gap_is_over(tmp_path):
    home, redis = Home(tmp_path), fakeredis.FakeRedis()
    log = home.schedd_folder("s") / "a.log"
    log.touch()
    watcher = wakeups.Watcher(redis, home, "s")

    def polls_after(text):
        with log.open("a") as file:
            file.write(text)
        return watcher.should_poll()

    assert watcher.should_poll()
    redis.flushall()
    assert not polls_after("008 (1.0.0) a note of the probe\n...\n006 (1.0.0) Image size\n...\n00")
    wakeups.keep_quiet(redis, home, "s", query_seconds=100)
    assert not polls_after("5 (1.0.0) Job terminated.\n...\n")
    assert redis.ttl(redis.keys()[0]) > 300
    redis.flushall()
    assert watcher.should_poll()
    redis.flushall()
    assert not watcher.should_poll()
    wakeups.let_news_wait(redis, home, "s", 1000)
    assert not polls_after("005 (1.1.0) Job terminated.\n...\n")
    home.wake("s")
    assert watcher.should_poll()


def test_another_host_may_not_write_until_it_adopts_the_folder(tmp_path, monkeypatch):
    home = Home(tmp_path / "state")
    home.claim()
    first = home.host
    assert home.path.stat().st_mode & 0o777 == 0o700
    monkeypatch.setattr(socket, "gethostname", lambda: "login2")
    with pytest.raises(HtcoError, match=f"served from {first}"):
        home.claim()
    (home.path / "service.json").touch()
    with pytest.raises(HtcoError, match="still running"):
        service.adopt(home)
    os.utime(home.path / "service.json", (0, 0))
    service.adopt(home)
    home.claim()
    assert home.host == "login2"


def test_root_and_a_missing_redis_each_get_their_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(HtcoError, match="apt install redis-server"):
        service.redis_server()
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    with pytest.raises(HtcoError, match="no jobs from root"):
        service.check_can_serve(Home(tmp_path), Settings())
