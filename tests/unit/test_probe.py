"""The packed launcher on this machine, without a pool; cgroups and GPUs from hand-made files."""

import ast
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator import probe
from orchestrator.condor.submit import launcher
from orchestrator.condor.submit.launcher import BOOTSTRAP
from orchestrator.condor.usage import sample_from_note
from orchestrator.core.usage.figures import NAMES
from orchestrator.probe import gpus, notes, procfs, tree, watcher
from tests.waiting import wait_for

SMI = (
    "0, GPU-1a2b3c4d-0000-1111, 97, 30210\n1, GPU-5e6f7a8b-2222-3333, 3, 512\n2, GPU-9c9c9c9c-4, [N/A], 80\n"
)


BOTH_ROUTES = pytest.mark.parametrize("place", ["there", "there+0.2"], ids=["Python", "doorman"])


class Launch:
    """No chirp here, so reports arrive as files."""

    def __init__(self, folder, *command, place="there", edit=lambda text: text, **environment):
        self.notes = folder / launcher.NOTES
        script = launcher.install(folder)
        script.write_text(edit(script.read_text()))
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", BOOTSTRAP, script, f"{place}:0.2:0.2:log:{self.notes}", *command],
            env={"PATH": "/usr/bin:/bin"} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,  # so that a job's `kill 0` cannot reach the tests
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `pytest &` ignores it
        )

    def samples(self):
        found = [sample_from_note(path.read_text()) for path in self.notes.glob("0.0-*")]
        return sorted(found, key=lambda sample: (sample.time, sample.final))

    def end(self):
        output, _ = self.process.communicate()
        return self.process.returncode, output


def test_the_probe_is_python_3_6_and_imports_nothing_of_ours():
    for path in Path(probe.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 6))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            assert {name.partition(".")[0] for name in names} <= sys.stdlib_module_names - {
                "__future__",
                "dataclasses",
            }, path


@BOTH_ROUTES
def test_work_of_orphans_and_of_ended_children_is_counted(tmp_path, place):
    orphan = f"(head -c 30000000 /dev/zero > {tmp_path}/big; echo > {tmp_path}/done) &"
    os.mkfifo(tmp_path / "done")
    launch = Launch(
        tmp_path,
        "/bin/sh",
        "-c",
        f"({orphan}); head -c 20000000 /dev/zero > /dev/null; cat {tmp_path}/done; sleep 0.3",
        place=place,
    )
    assert launch.end() == (0, "\n")
    figures = launch.samples()[-1].figures
    assert figures["write_bytes"] == pytest.approx(50e6, rel=0.01)
    assert figures["probe_memory_bytes"] < 15e6


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGRTMIN + 1])
@BOTH_ROUTES
def test_a_signal_reaches_the_job_and_ends_the_launcher_alike(tmp_path, number, place):
    launch = Launch(tmp_path, "/bin/sleep", "600", place=place)
    wait_for(launch.samples, every_seconds=0.05)
    launch.process.send_signal(number)
    assert launch.end() == (-number, "")
    assert launch.samples()[-1].final


def test_a_brief_success_starts_no_python(tmp_path):
    # With exec, since sh blocks all signals while it starts a child.
    show = "cat /proc/$PPID/comm /proc/$$/environ; ls /proc/$$/fd; exec grep -E 'Sig[IB]' /proc/$$/status"
    odd = {"BASH_FUNC_f%%": "() { :; }", "LC_ALL": "xx_XX", "LONG": "é\n" * 9000, "PERL_UNICODE": "SAD"}
    spared = Launch(tmp_path / "a", "/bin/sh", "-c", show, place="there+60", **odd)
    measured = Launch(tmp_path / "b", "/bin/sh", "-c", show, **odd)
    assert spared.end() == (0, measured.end()[1].replace("python3", "perl", 1))
    assert (len(spared.samples()), measured.samples()[-1].final) == (0, True)


@pytest.mark.parametrize(
    ("code", "status"),
    [("exit(3)", 3), ("import os; os.kill(os.getpid(), 8)", -8), ("b = b'x' * 150_000_000", 0)],
    ids=["fails", "is killed", "is large"],
)
def test_a_brief_job_is_measured_after_all_if_it(tmp_path, code, status):
    launch = Launch(
        tmp_path, sys.executable, "-Sc", code.replace("exit(3)", "raise SystemExit(3)"), place="there+60"
    )
    assert launch.end() == (status, "")
    last = launch.samples()[-1]
    assert last.final
    assert last.figures["read_bytes"] > 0
    assert status or last.figures["peak_memory_bytes"] > 150e6


@pytest.mark.parametrize("pythons", ["/usr/bin/python3", "/bin/false none"])
def test_the_doorman_passes_a_signal_on_with_or_without_a_python(tmp_path, pythons):
    edit = lambda text: text.replace("/usr/bin/python3 /usr/libexec/platform-python python3", pythons)  # noqa: E731
    launch = Launch(tmp_path, "/bin/sh", "-c", "echo; exec sleep 600", place="there+60", edit=edit)
    launch.process.stdout.readline()
    launch.process.terminate()
    assert launch.end() == (-signal.SIGTERM, "")
    assert len(launch.samples()) == pythons.endswith("python3")


@BOTH_ROUTES
def test_a_program_that_cannot_be_executed_is_named(tmp_path, place):
    launch = Launch(tmp_path, "/no/such", place=place)
    failure = "Failed to execute '/no/such': No such file or directory"
    assert launch.end() == (127, f"htco: {failure}\n")
    assert [path.read_text() for path in launch.notes.iterdir()] == [f"htco1 failed {failure}"]


def test_a_perl_that_the_jobs_settings_break_is_passed_over(tmp_path):
    launch = Launch(tmp_path, "/bin/echo", "a", place="there+60", PERL5OPT="-MNoSuch")
    assert launch.end() == (0, "a\n")
    assert launch.samples()[-1].final


@BOTH_ROUTES
def test_a_job_that_signals_its_own_group_hears_it_once(tmp_path, place):
    launch = Launch(tmp_path, "/bin/sh", "-c", "trap 'echo heard' USR1; kill -USR1 0; sleep 0.3", place=place)
    assert launch.end() == (0, "heard\n")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("/usr/bin/python3 /usr/libexec/platform-python python3", "/none"),
        ("import binascii", "import broken"),
        ("def find_own_cgroup(", "def broken("),
        ("tally.add(", "1 / 0; tally.add("),
    ],
    ids=["no Python", "a Python that fails", "failing before the job starts", "failing beside the job"],
)
@BOTH_ROUTES
def test_a_failing_probe_does_not_fail_the_job(tmp_path, old, new, place):
    assert old in launcher.launcher_text()
    launch = Launch(
        tmp_path,
        "/bin/sh",
        "-c",
        "echo $0; exit 4",
        "a b",
        place=place,
        edit=lambda text: text.replace(old, new),
    )
    assert launch.end() == (4, "a b\n")
    assert not launch.samples()


def test_a_node_that_cannot_see_the_launcher_runs_the_job_bare():
    result = subprocess.run(
        ["/bin/sh", "-c", BOOTSTRAP, "/none/.htco-0", "config", "/bin/echo", "a"], capture_output=True
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, b"a\n", b"")


def test_gpus_are_read_from_nvidia_smi_whose_own_io_is_not_the_jobs(tmp_path):
    smi = tmp_path / "nvidia-smi"
    needs_libraries = 'test "$LD_LIBRARY_PATH" = /.singularity.d/libs || exit 12'  # as under Apptainer's --nv
    smi.write_text(f"#!/bin/sh\n{needs_libraries}\nhead -c 9000000 /dev/zero > /dev/null\nprintf '{SMI}'\n")
    smi.chmod(0o755)
    launch = Launch(
        tmp_path / "probe",
        "/bin/sleep",
        "600",
        PATH=f"{tmp_path}:/bin",
        _CONDOR_AssignedGPUs="GPU-1a2b3c4d",
        LD_LIBRARY_PATH="/.singularity.d/libs",
    )
    first = wait_for(launch.samples, every_seconds=0.05)[0].figures
    launch.process.terminate()
    launch.end()
    assert (first["gpus_busy"], first["gpu_memory_bytes"]) == (0.97, 30210 * 2**20)
    assert launch.samples()[-1].figures["write_bytes"] < 1e6


@pytest.mark.parametrize(
    ("assigned", "detected", "is_shared"),
    [
        (["GPU-a"], "GPU-a, GPU-b", False),
        (["GPU-a"], "GPU-a, GPU-a, GPU-b, GPU-b", True),
        (["GPU-a", "GPU-a"], "GPU-a, GPU-a", False),
        (["MIG-115b3463-372e-5b55-811b-00fb1374034d"], "", True),
    ],
)
def test_a_card_that_others_use_too_is_not_measured(assigned, detected, is_shared):
    assert gpus.is_shared(assigned, f'Cpus = 1\nDetectedGPUs = "{detected}"\n') == is_shared


def test_shared_pages_count_once_on_a_kernel_without_smaps_rollup(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"x")
        process.stdout.read(1)
        (tmp_path / "smaps").symlink_to(f"/proc/{process.pid}/smaps")
        resident = procfs.numbers(f"/proc/{process.pid}/status")["VmRSS"]
        by_mapping = procfs.proportional_kib(str(tmp_path))
        assert by_mapping == pytest.approx(procfs.proportional_kib(f"/proc/{process.pid}"), rel=0.3)
        assert 0 < by_mapping < resident / 2


@pytest.mark.parametrize(
    ("wait", "blocked"),
    [(("I", "cl_sync_io_wait"), 1), (("S", "ptlrpc_set_wait"), 1), (("S", "pipe_read"), 0)],
)
def test_a_wait_for_lustre_counts_as_blocked(wait, blocked):
    look = tree.Look({"cpu_user_seconds": 0, "cpu_system_seconds": 0})
    look.waits[wait] = 1
    (tally := watcher.Tally()).add(look, 30, is_sample=True)
    assert tally.take()["blocked_samples"] == blocked


def test_only_the_assigned_gpus_count_and_an_unknown_figure_is_left_out():
    assert gpus.parse(SMI, ["CUDA0", "GPU-5e6f7a8b"]) == {"gpus_busy": 1.0, "gpu_memory_bytes": 30722 * 2**20}
    assert gpus.parse(SMI, ["GPU-9c9c9c9c"]) == {"gpu_memory_bytes": 80 * 2**20}
    assert gpus.parse("NVIDIA-SMI has failed", ["CUDA0"]) == gpus.parse(SMI, [""]) == {}


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [
        (
            "0::/htcondor/job",
            "htcondor/job",
            {
                "memory.stat": "anon 900\nfile 500\nshmem 100",
                "memory.swap.current": "7\n",
                "memory.events": "oom_kill 1",
            },
        ),
        (
            "5:cpu:/\n4:memory:/job\n0::/",
            "memory/job",
            {
                "memory.stat": "total_rss 900\ntotal_cache 500\ntotal_shmem 100\ntotal_swap 7",
                "memory.oom_control": "under_oom 0\noom_kill 1",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_a_cgroup_is_read_only_if_it_is_the_jobs_own(tmp_path, monkeypatch, membership, folder, files):
    group = tmp_path / folder
    group.mkdir(parents=True)
    for name, text in {**files, "cgroup.procs": f"{os.getpid()}\n", "membership": membership}.items():
        (group / name).write_text(text)
    monkeypatch.setattr(procfs, "is_in_pid_namespace", lambda: True)
    lists_outsiders = membership.startswith("0::")  # only cgroup v2 does
    assert bool(procfs.find_own_cgroup(str(group / "membership"), str(tmp_path))) == lists_outsiders
    monkeypatch.setattr(procfs, "is_in_pid_namespace", lambda: False)
    found = procfs.find_own_cgroup(str(group / "membership"), str(tmp_path))
    assert procfs.read_cgroup(found) == {
        "memory_bytes": 1000,
        "cache_bytes": 400,
        "swap_bytes": 7,
        "oom_kills": 1,
    }
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as adopted:
        (group / "cgroup.procs").write_text(f"{os.getpid()}\n{adopted.pid}\n")
        assert procfs.find_own_cgroup(str(group / "membership"), str(tmp_path)) == found
    (group / "cgroup.procs").write_text(f"{os.getpid()}\n{os.getppid()}\n")
    assert procfs.find_own_cgroup(str(group / "membership"), str(tmp_path)) is None


@pytest.mark.parametrize(
    ("seen", "counted"),
    [([100, 0, 130, 160], [100, 100, 130, 160]), ([100, 10, 40, 70], [100, 100, 100, 130])],
    ids=["missed once", "ended without being waited for"],
)
def test_a_process_that_takes_its_counts_along_does_not_hide_later_work(seen, counted):
    tally, totals = watcher.Tally(), []
    for n, cpu in enumerate(seen, 1):
        tally.add(tree.Look({"cpu_user_seconds": cpu, "cpu_system_seconds": 0}), 30 * n, is_sample=True)
        totals.append(tally.take()["cpu_user_seconds"])
    assert totals == counted


def test_children_are_found_where_the_kernel_does_not_list_them():
    assert str(os.getpid()) in tree.children_by_parent()[str(os.getppid())]


def test_the_largest_note_fits_chirp_and_all_its_figures_can_be_stored():
    note = notes.usage_note(
        (2**33, 2.0**33, 1e8, True),
        dict.fromkeys(notes.FIGURES, 1e13),
        [(4_194_304, f"{n} naïve:name, that is long", "S", 9999) for n in range(50)],
        {("S", f"{n}" + "x" * 80): 9999 for n in range(50)},
    )
    assert len(note) < 990
    sample = sample_from_note(note)
    assert len(sample.picture.processes) == 6
    assert set(sample.figures) == set(notes.FIGURES) <= set(NAMES)


def test_a_figure_without_a_place_goes_by_name_if_it_fits_and_is_read_if_it_is_known():
    figures = {"cpu_user_seconds": 2, "peak_disk_bytes": 7.5, "unheard_of": 1, "x" * 990: 1}
    note = notes.usage_note((5, 5.0, 3.0, False), figures, [], {})
    assert note == "htco1 usage 5 5.00 3.00 0 2 - - peak_disk_bytes=7.5,unheard_of=1"
    assert sample_from_note(note).figures == {"cpu_user_seconds": 2, "peak_disk_bytes": 7.5}


def test_a_note_of_the_released_probe_is_still_read():
    cells = ",".join(map(str, range(1, 32)))
    figures = sample_from_note(f"htco1 usage 5 5.00 3.00 1 {cells} 7:a:R:1 R::1").figures
    assert len(figures) == 31
    assert [figures[name] for name in ("cpu_user_seconds", "cpu_wait_seconds", "granted_cpus")] == [1, 13, 31]
