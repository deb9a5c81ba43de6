"""Like CERN or DESY: Kerberos for every call, a new cache at each login, and a credd by each schedd."""

import json
import os
from contextlib import closing
from unittest import mock

import psutil
import pytest

from tests.pool.private_pool import SECOND_SCHEDD
from tests.pool.sweeps import SMALL, Watch, ledger, once_each
from tests.root.realm import Realm
from tests.root.site import ONE, TWO, make_accounts
from tests.waiting import wait_for

JOB = '#!/bin/sh\nuntil test -e "gate$1"; do sleep 0.2; done\necho "$1" >> ledger\n'
SWEEP = f"executable = job.sh\narguments = $(Process)\n{SMALL}queue 3"
PRODUCER = '#!/bin/sh\ntest ! -e "$0.broken" && klist -s && echo "$KRB5CCNAME"\n'
# It stands in for the real one, which needs a systemd.
SYSTEMD_RUN = '#!/bin/sh\nexport SCOPE="$*"\nuntil test "$1" = --; do shift; done\nshift\nexec "$@"\n'
SECOND_CREDD = {
    "CREDD2": "$(CREDD)",
    "CREDD2_ARGS": "-local-name CREDD2",
    "CREDD2.CREDD_NAME": SECOND_SCHEDD,
    "CREDD2.CREDD_LOG": "$(LOG)/CredLog2",
    "CREDD2.CREDD_ADDRESS_FILE": "$(LOG)/.credd2_address",
    "CREDD2.CREDD_DAEMON_AD_FILE": "",
    "SCHEDD2.CREDD_ADDRESS_FILE": "$(LOG)/.credd2_address",
    "DAEMON_LIST": "$(DAEMON_LIST) CREDD CREDD2",
    "DC_DAEMON_LIST": "$(DC_DAEMON_LIST) CREDD2",
}


@pytest.fixture(scope="module")
def realm(open_folder):
    make_accounts()
    with closing(Realm(open_folder / "realm", [ONE, TWO])) as realm:
        yield realm


@pytest.fixture(scope="module")
def stores(open_folder):
    """Where each daemon keeps what it is given. A site's credmon would make the `.cc` file from that."""
    folders = {name: open_folder / name for name in ("CREDD", "CREDD2", "STARTER")}
    for folder in folders.values():
        folder.mkdir(mode=0o700)
        (folder / f"{TWO}.cc").touch(mode=0o600)
        (folder / f"{TWO}.cc").write_text("a cache")
    return folders | {"SHADOW": folders["CREDD2"]}


@pytest.fixture(scope="module")
def site(start_site, realm, stores):
    folders = {f"{name}.SEC_CREDENTIAL_DIRECTORY_KRB": folder for name, folder in stores.items()}
    knobs = realm.knobs | SECOND_CREDD | folders | {"CREDD2.SEC_CREDENTIAL_REFRESH_INTERVAL": 0}
    with mock.patch.dict(os.environ, realm.variables):
        site = start_site(second_schedd=True, **knobs)
    # A schedd looks for its credd when it starts or is reconfigured.
    wait_for((site.folder / "log/.credd2_address").exists, "the second credd")
    site.run("condor_reconfig")
    query = ("-schedd", SECOND_SCHEDD, "-af", "CredDIpAddr")
    wait_for(lambda: "127.0.0.1" in site.run("condor_status", *query).stdout, "the schedd to name it")
    return site


def doctor(htco):
    report = json.loads(htco("doctor", "--json", check=False).stdout)
    return {one["check"]: (one["level"], one["message"]) for one in report}


def test_any_command_from_a_new_login_heals_a_sweep_whose_ticket_has_gone(site, realm, htco_of):
    htco = htco_of(site, ONE, poll_seconds=1, listen="none", use_systemd=True)
    htco.write("systemd-run", SYSTEMD_RUN)
    htco.env["PATH"] = f"{htco.work}:{htco.env['PATH']}"
    htco.write("job.sh", JOB)
    htco.write("s.sub", SWEEP)
    first = realm.log_in(htco, "first")
    assert "no status page" in htco("submit", "s.sub", "--max-queued", "1").stderr
    sweep = Watch(htco, "s")
    sweep.until(0, "running")
    service = htco.service["pid"]
    processes = htco.service_processes()
    assert processes[0].environ()["SCOPE"].startswith("--user --scope")
    listeners = {one.pid for one in psutil.net_connections() if one.status == "LISTEN"}
    assert listeners.isdisjoint(process.pid for process in processes)

    first.unlink()
    wait_for(lambda: "Renew your ticket" in (sweep.status().reason or ""), "the sweep to say why it stands")
    for index in range(3):
        htco.write(f"gate{index}", "")
    level, message = doctor(htco)["last error"]
    assert (level, "did not authenticate" in message) == ("error", True)

    realm.log_in(htco, "second")
    htco("status")
    assert sweep.until_ended().ok
    assert (ledger(htco.work / "ledger"), htco.service["pid"]) == (once_each(3), service)
    report = doctor(htco)
    assert report["authentication"][1].startswith(f"{ONE}@localhost by KERBEROS")
    assert report["last error"][0] == "ok"


def test_credentials_go_to_the_sweeps_schedd_and_their_failure_fails_no_item(site, realm, stores, htco_of):
    htco = htco_of(site, TWO, poll_seconds=1)
    htco.write("job.sh", JOB)
    htco.write("s.sub", SWEEP)
    htco.env["_CONDOR_SEC_CREDENTIAL_PRODUCER"] = str(htco.write("producer", PRODUCER))
    first = realm.log_in(htco, "first")
    htco("submit", "s.sub", "--max-queued", "1", "--schedd", SECOND_SCHEDD)
    sweep = Watch(htco, "s")
    sweep.until(0, "running")
    stored = stores["CREDD2"] / f"{TWO}.cred"
    assert stored.read_text() == f"FILE:{first}\n"

    def pause_after(index):
        htco.write(f"gate{index}", "")
        wait_for(lambda: sweep.status().state == "paused", "a pause")
        assert "could not be stored" in sweep.status().reason
        sweep.until(index, "done")
        assert sweep.counts() == {"done": index + 1, "pending": 2 - index}

    broken = htco.write("producer.broken", "")
    pause_after(0)
    assert "s is paused" in doctor(htco)["last error"][1]
    first.unlink()
    broken.unlink()
    second = realm.log_in(htco, "second")
    htco("items", "s")
    sweep.until(1, "running")
    assert stored.read_text() == f"FILE:{second}\n"

    away = stores["CREDD2"].rename(stores["CREDD2"].with_name("away"))
    pause_after(1)
    away.rename(stores["CREDD2"])
    htco.write("gate2", "")
    assert sweep.until_ended().ok
    assert [len(item.attempts) for item in sweep.items()] == [1, 1, 1]
    assert not list(stores["CREDD"].glob("*.cred"))
