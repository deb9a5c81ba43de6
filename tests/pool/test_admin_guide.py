"""The commands of docs/admin.md, word for word, through to the mails. The tests share one scene.

Only the names of the site differ: its folder, group, relay and ports. Its cron is a file, whose line the
tests run themselves, and its alerts wait for seconds instead of minutes.
"""

import base64
import email
import email.policy
import getpass
import grp
import os
import re
import signal
import socket
import socketserver
import sys
from contextlib import suppress
from pathlib import Path
from threading import Thread
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request

import psutil
import pytest

from tests.pool.command import get
from tests.pool.private_pool import CHECKOUT, MEMBER, MEMBER_KNOBS, run
from tests.waiting import wait_for

ME = getpass.getuser()
GUIDE = (CHECKOUT / "docs/admin.md").read_text()
CRONTAB = """#!/bin/sh
[ "$1" = -l ] || exec cat >"$HOME/crontab"
cat "$HOME/crontab" 2>/dev/null || { echo "no crontab for $USER" >&2; exit 1; }
"""
OTHER_LINE = "0 3 * * * backup\n"


class Sink(socketserver.StreamRequestHandler):
    """Just enough of a mail relay."""

    def handle(self):
        self.wfile.write(b"220 sink\r\n")
        for line in self.rfile:
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(email.message_from_bytes(text, policy=email.policy.default))
            self.wfile.write(b"221 bye\r\n" if line.startswith(b"QUIT") else b"250 ok\r\n")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def step(scene, number, **options):
    (commands,) = re.findall(rf"(?s)\n## {number}\. .*?```sh\n(.*?)```", GUIDE)
    for theirs, ours in scene.names.items():
        commands = commands.replace(theirs, ours)
    return run(["sh", "-ec", commands], **{"env": scene.env, "cwd": scene.home} | options).stdout


def hurry(folder):
    for name, keys in (
        ("alerts", "for|keep_firing_for"),
        ("alertmanager", "group_wait|group_interval"),
        ("prometheus", "scrape_interval|evaluation_interval"),
    ):
        path = folder / f"prometheus/{name}.yml"
        seconds = 3 if name == "prometheus" else 6 if name == "alertmanager" else 1
        path.write_text(re.sub(rf"(?m)^( +(?:{keys})): .*", rf"\1: {seconds}s", path.read_text()))


@pytest.fixture(scope="module")
def scene(start_pool, tmp_path_factory):
    pool = start_pool(**MEMBER_KNOBS)
    home = tmp_path_factory.mktemp("admin")
    (home / "bin").mkdir()
    (home / "bin/crontab").write_text(CRONTAB)
    (home / "bin/crontab").chmod(0o755)
    (home / "crontab").write_text(OTHER_LINE)
    env = {name: value for name, value in pool.env.items() if not name.startswith(("HTCO_", "XDG_"))}
    env |= {
        "HOME": str(home),
        "PYTHONPATH": str(CHECKOUT),
        "HTCO_USE_SYSTEMD": "false",
        "HTCO_POLL_SECONDS": "1",
    }
    env |= {
        "PATH": f"{home}/bin:{Path(sys.executable).parent}:{env['PATH']}",
        "HTCO_LISTEN": f"127.0.0.1:{free_port()}",
    }
    ports = {"prometheus": free_port(), "alertmanager": free_port()}
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Sink) as relay:
        relay.mails, relay.daemon_threads = [], True
        Thread(target=relay.serve_forever, daemon=True).start()
        names = {
            "/shared/physics/htco": str(home / "group"),
            "-g physics": f"-g {grp.getgrgid(os.getegid()).gr_name}",
            "smtp.example.org": f"127.0.0.1:{relay.server_address[1]}"
            + "".join(f" --{name}-port {port}" for name, port in ports.items()),
        }
        scene = SimpleNamespace(pool=pool, home=home, env=env, names=names, mails=relay.mails, ports=ports)
        scene.state, scene.folder = home / ".local/state/htco", home / "monitoring"
        try:
            step(scene, 2)
            step(scene, 3)
            hurry(scene.folder)
            # The pool knows its second user by a token, and so no Unix group does.
            path = scene.folder / "prometheus/alertmanager.yml"
            path.write_text(re.sub(r'user=~"[^"]*"', f'user=~"{MEMBER}"', path.read_text()))
            step(scene, 4)
            yield scene
        finally:
            run([scene.folder / "run", "stop"], check=False)
            run(["htco", "stop"], env=env, check=False)
            relay.shutdown()


def mails(scene, to, subject):
    return [
        mail
        for mail in scene.mails
        if mail["To"].startswith(f"{to}@") and re.search(subject, mail["Subject"])
    ]


def service(scene):
    with suppress(FileNotFoundError, psutil.Error):
        process = psutil.Process(
            int(re.search(r'"pid": (\d+)', (scene.state / "service.json").read_text())[1])
        )
        return process if process.status() != psutil.STATUS_ZOMBIE else None
    return None


def tick(scene):
    """Do what cron does, in its bare environment."""
    other, ours = (scene.home / "crontab").read_text().splitlines(keepends=True)
    assert other == OTHER_LINE
    run(["sh", "-c", ours.split(maxsplit=5)[5]], env={"HOME": str(scene.home), "PATH": "/usr/bin:/bin"})


def ask(scene, program):
    login = base64.b64encode(b"admin:" + (scene.folder / "prometheus/password").read_bytes()).decode()
    return get(
        Request(
            f"http://127.0.0.1:{scene.ports[program]}/-/healthy", headers={"Authorization": f"Basic {login}"}
        )
    )


def answers(scene, program):
    with suppress(OSError):
        return ask(scene, program)
    return None


def test_both_programs_demand_a_login_and_nothing_is_for_others_to_read(scene):
    for program, port in scene.ports.items():
        wait_for(lambda program=program: answers(scene, program), program)
        with pytest.raises(HTTPError, match="401") as refusal:
            get(f"http://127.0.0.1:{port}/-/healthy")
        refusal.value.close()
    assert not [path for path in scene.folder.rglob("*") if path.is_file() and path.stat().st_mode & 0o077]
    assert (scene.folder / "data/prometheus/wal").is_dir()


def test_each_reader_gets_one_mail_with_a_command_that_works(scene):
    member = scene.pool.as_member()
    member.submit("executable = /bin/true\nhold = true\nqueue 3")
    step(
        scene,
        5,
        env=scene.env | {name: value for name, value in member.env.items() if name.startswith("_CONDOR_")},
    )
    (admins,), (members,) = (
        wait_for(lambda to=to: mails(scene, to, "firing.*held")) for to in ("admin", MEMBER)
    )
    admins, members = (mail.get_body().get_content() for mail in (admins, members))
    assert f"1 job(s) of {MEMBER} held, cause permanent_hold" in admins
    assert f"Only {MEMBER} can edit or release them" in admins
    assert "Only" not in members
    for text in (admins, members):
        assert "no-such-file" in text
        port = scene.env["HTCO_LISTEN"].partition(":")[2]
        assert f"ssh -N -L {port}:127.0.0.1:{port} {socket.gethostname()}" in text
        assert 'id="htcojobsheld"' in get(re.search(r"Runbook: (\S+)", text)[1])
    told = run(re.search(r"htco diagnose \S+", admins)[0].split(), env=scene.env).stdout
    assert f"The job belongs to {MEMBER}" in told


def test_all_comes_back_after_a_kill_and_the_outage_resolves_nothing(scene):
    supervisor = service(scene)
    for process in (supervisor, *supervisor.children(recursive=True)):
        with suppress(psutil.Error):
            process.kill()
    wait_for(lambda: mails(scene, "admin", "firing.*is down"), "the alert")
    tick(scene)
    wait_for(lambda: mails(scene, "admin", "resolved.*is down"), "the service")
    assert [mail["To"] for mail in scene.mails if "held" in mail["Subject"]].count("admin@example.org") == 1

    for program in scene.ports:
        psutil.Process(int((scene.folder / f"data/{program}.pid").read_text())).kill()
        wait_for(lambda program=program: not answers(scene, program))
    tick(scene)
    for program in scene.ports:
        wait_for(lambda program=program: answers(scene, program), program)


def test_what_a_person_has_stopped_stays_stopped(scene):
    run(["htco", "stop"], env=scene.env)
    run([scene.folder / "run", "stop"])
    log = (scene.state / "service.log").read_text()
    tick(scene)
    assert not any(answers(scene, program) for program in scene.ports)
    assert not (scene.state / "has-work").exists()
    assert (scene.state / "service.log").read_text() == log
    run(["htco", "autostart", "off"], env=scene.env)
    assert (scene.home / "crontab").read_text() == OTHER_LINE


def test_a_members_service_comes_back_only_while_it_has_work(scene):
    state = scene.home / "100% of a member's"
    member = SimpleNamespace(**vars(scene) | {"state": state})
    env = scene.env | {"HTCO_HOME": str(state), "HTCO_LISTEN": "none"}
    (scene.home / "wait.sub").write_text(
        "executable = /bin/sh\narguments = \"-c 'until [ -e go ]; do sleep 1; done'\"\n"
        "should_transfer_files = no\nqueue"
    )
    secret = f"json://127.0.0.1:{scene.ports['prometheus']}/secret-word"  # the test has stopped it
    try:
        (scene.home / "long.sub").write_text("executable = /bin/true\nhold = true\nqueue 501")
        told = [
            run(
                ["htco", "submit", "long.sub", "--max-queued", "1", "--name", name], env=env, cwd=scene.home
            ).stderr
            for name in "ab"
        ]
        assert ["htco autostart on" in text for text in told] == [True, False]
        for name in "ab":
            run(["htco", "cancel", name], env=env)
        wait_for(lambda: not (state / "has-work").exists(), "the end of its work")
        os.kill(service(member).pid, signal.SIGTERM)
        wait_for(lambda: not service(member))
        log = (state / "service.log").read_text()
        run(["htco", "autostart", "on"], env=env)
        crontab = scene.home / "crontab"
        crontab.write_text(crontab.read_text().replace("\\%", "%"))  # as cron does
        tick(member)
        assert (state / "service.log").read_text() == log
        assert not (state / "has-work").exists()
        following = psutil.Popen(["htco", "run", "wait.sub", "--notify", secret], env=env, cwd=scene.home)
        wait_for((state / "has-work").exists, "the sweep")
        assert "secret-word" not in " ".join(following.cmdline())
        following.kill()
        following.wait()
        killed = service(member)
        for process in (killed, *killed.children(recursive=True)):
            with suppress(psutil.Error):
                process.kill()
        wait_for(lambda: not service(member))
        tick(member)
        wait_for(lambda: service(member), "the service")
        (scene.home / "go").touch()
        wait_for(lambda: "is done" in run(["htco", "status", "wait"], env=env).stdout, "the sweep's end")
    finally:
        run(["htco", "stop"], env=env, check=False)
