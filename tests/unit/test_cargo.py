import subprocess

import pytest

from orchestrator.condor.submit import cargo as on_jobs
from orchestrator.control.shipping import environments, loading
from orchestrator.core.records.record import Dependency, Fingerprint, Use
from orchestrator.core.submitting import bundles, cargo
from orchestrator.core.submitting.bundles import Pace, Sizing
from orchestrator.core.sweeps.description import Block, Cargo, Description
from orchestrator.errors import InputError
from tests.pool import environments as made

MIB = 2**20


def sorted_out(*files, are_shared=True):
    found = [Dependency(path, use, Fingerprint("x"), is_listed) for path, use, is_listed, _ in files]
    return cargo.sort_out(found, {path: size for path, *_, size in files}, "/p", are_shared=are_shared)


def test_a_folder_with_a_large_file_is_sent_whole_or_not_at_all():
    files = [("/p/data/a/1", Use.READ, True, 1), ("/p/data/a/2", Use.READ, True, 11 * MIB)]
    files += [("/p/fit.py", Use.CODE, False, 1), ("/p2/other", Use.READ, False, 1)]
    found = sorted_out(*files)
    assert (found.small, list(found.large), [file.path for file in found.outside]) == (
        ["/p/fit.py"],
        ["/p/data/a"],
        ["/p2/other"],
    )
    assert len(found.to_send(with_large=True)) == 3
    assert len(sorted_out(*files, are_shared=False).small) == 3


def test_a_large_file_that_is_only_mentioned_is_never_sent_and_a_declared_one_always():
    found = sorted_out(
        ("/p/old.h5", Use.MENTIONED, False, 99 * MIB), ("/p/in.h5", Use.DECLARED, False, 99 * MIB)
    )
    assert found.to_send(with_large=True) == found.to_send(with_large=False) == ["/p/in.h5"]


def sizing(**more):
    return Sizing(
        job_seconds=300, longest_item_seconds=150, ahead_seconds=30, most_jobs=490, may_feed=False, **more
    )


def test_on_a_small_pool_each_slot_is_set_up_once():
    heavy = sizing(setup_seconds=10, pool_slots=8)
    assert [cut.items for cut in bundles.cut_to_pace(200, Pace(), heavy, 490)] == [25] * 8
    assert not bundles.cut_to_pace(5, Pace(idle_jobs=3, running_jobs=5), heavy, 490)


def test_on_a_large_pool_bundles_work_longer_than_they_set_up():
    cuts = bundles.cut_to_pace(
        200, Pace(item_seconds=2, most_running=100), sizing(setup_seconds=10, pool_slots=5000), 490
    )
    assert [cut.items for cut in cuts] == [20] * 10


def test_centos_7_lacks_a_newer_glibc():
    assert "CentOS7" in cargo.systems_before(28)
    assert "CentOS7" not in cargo.systems_before(17)
    assert "AlmaLinux8" not in cargo.systems_before(28)


@pytest.mark.parametrize(
    ("tags", "minor"),
    [
        ("manylinux_2_17_x86_64\nTag: manylinux_2_28_x86_64", 17),
        ("manylinux_2_28_x86_64", 28),
        ("manylinux2014_x86_64", 17),
    ],
)
def test_a_wheel_needs_the_oldest_glibc_that_it_claims(tmp_path, tags, minor):
    made.install(prefix := made.virtual(tmp_path / "env"), "m", "1", "", f"cp311-cp311-{tags}")
    assert f"m needs glibc 2.{minor}," in environments.Environment(str(prefix)).needs()[-1].complaint


def test_the_environment_that_was_activated_last_is_the_active_one():
    both = {"VIRTUAL_ENV": "/v", "CONDA_PREFIX": "/c"}
    assert environments.active(both | {"PATH": "/v/bin:/c/bin"}) == "/v"
    assert environments.active(both | {"PATH": "/c/bin:/v/bin"}) == "/c"
    with pytest.raises(InputError, match="no active"):
        environments.active({})


def staged(folder, *names):
    description = Description(folder=str(folder), environment={}, blocks=(Block(commands={}),))
    return loading.asked(description, loading.Wish(staged=names), Cargo()).cargo.staged


def test_staged_paths_mean_the_same_however_they_are_typed(tmp_path):
    typed = ("./data/", f"{tmp_path}/data/inner", "a b.bin", "../x/../y")
    assert staged(tmp_path, *typed) == (f"{tmp_path.parent}/y", "a b.bin", "data")


@pytest.mark.parametrize("name", [".", "..", "a,b", "osdf:///x", "in-{seed}", "$(Process)", ""])
def test_what_cannot_be_staged_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="--stage"):
        staged(tmp_path, name)


def test_what_htcondor_would_not_send_of_a_folder_is_named(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path.parent)
    with pytest.raises(InputError, match="link to a folder"):
        on_jobs.statuses(str(tmp_path))
    (tmp_path / "link").unlink()
    subprocess.run(["mkfifo", tmp_path / "pipe"], check=True)
    with pytest.raises(InputError, match="pipe cannot be sent"):
        on_jobs.statuses(str(tmp_path))
