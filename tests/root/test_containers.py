"""The probe and bundles in Apptainer, which gives each job a PID namespace. The sweeps run side by side."""

import re
import shutil
from pathlib import Path

import pytest

from tests.pool.private_pool import run
from tests.pool.sweeps import Watch
from tests.root.site import ONE
from tests.waiting import wait_for

MIB = 2**20
PYTHON = "/usr/bin/python3"
IMAGES = {
    "python": ["/bin/sh", PYTHON],
    "shell": ["/bin/sh"],
    "static": ["/bin/echo"],
}
WHERE = '#!/bin/sh\necho "$1 in ${APPTAINER_NAME:-none}"\nexit ${2:-0}\n'
# It tells its own peak, which the probe's figures are held to.
HUNGRY = f"""#!{PYTHON} -IS
import time
kept = b"x" * {100 * MIB}
time.sleep(3)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], open("/proc/1/comm").read())
"""
SENT = "should_transfer_files = YES\n"
SHARED = "should_transfer_files = NO\n"
BUNDLED = ("attribute", "shared", "no_python")


def build_image(folder, name):
    source = folder / f"{name}-files"
    for program in IMAGES[name]:
        for path in (program, *re.findall(r"(/\S+) \(", run(["ldd", program]).stdout)):
            (source / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, source / path[1:])
    if PYTHON in IMAGES[name]:
        library = run([PYTHON, "-c", "import sysconfig as s; print(s.get_path('stdlib'))"]).stdout
        unused = shutil.ignore_patterns("test", "config-*", "lib2to3", "pydoc_data")
        shutil.copytree(library.strip(), source / library.strip()[1:], symlinks=True, ignore=unused)
    run(["apptainer", "build", "--sandbox", folder / name, source])
    return folder / name


@pytest.fixture(scope="module")
def htco(start_site, htco_of):
    asked = "TARGET.SingularityImage ?: TARGET.ContainerImageFullPath"
    site = start_site(
        "--apptainer",
        SINGULARITY_JOB="TARGET.SingularityImage isnt undefined",
        SINGULARITY_IMAGE_EXPR=asked,
        SINGULARITY_RUN_TEST_BEFORE_JOB="false",  # HTCondor's own test fails an image without a shell
    )
    htco = htco_of(site, ONE, poll_seconds=2, sample_seconds=1)
    htco.write("where.sh", WHERE)
    htco.write("hungry.py", HUNGRY)
    return htco


@pytest.fixture(scope="module")
def sweeps(htco, open_folder):
    images = {name: build_image(open_folder, name) for name in IMAGES}
    Path(images["shell"], ".singularity.d/runscript").write_text('#!/bin/sh\necho "entry point $*"\n')
    python, shell, static = (
        f"container_image = {path}/\ntransfer_container = false\n" for path in images.values()
    )
    where = "executable = where.sh\narguments = $(Process)\n"
    echo = "executable = /bin/echo\ntransfer_executable = false\narguments = $(Process)\n"
    files = {
        "hungry": f"{python}{SENT}executable = hungry.py\nqueue",
        "attribute": f'+SingularityImage = "{images["python"]}"\n{SENT}{where}queue 2',
        "shared": f"{python}{SHARED}{where}queue 3",
        "no_python": f"{shell}{SENT}{where}queue 2",
        "fails": f"{shell}{SENT}executable = where.sh\narguments = 0 2\nqueue",
        "no_shell": f"{static}{SENT}{echo}queue 3",
        "entry_point": f"{shell}{SENT}arguments = a b\nqueue",
    }
    for name, text in files.items():
        streams = f"output = {name}.$(Process).out\nerror = {name}.$(Process).err\n"
        htco.write(f"{name}.sub", f"request_memory = 200\nrequest_disk = 10M\n{streams}{text}")
    htco.submit_all({name: {"bundle": 2 if name in BUNDLED else 1} for name in files})
    return {name: Watch(htco, name) for name in files}


def outputs(sweep):
    assert sweep.until_ended().ok, [(item.reason, sweep.story(item.index)) for item in sweep.items()]
    return [
        (sweep.htco.work / f"{sweep.name}.{item.index}.out").read_text().strip() for item in sweep.items()
    ]


def jobs_of(sweep):
    return [item.attempts[-1].job_id for item in sweep.items()]


def test_memory_is_the_jobs_own_in_a_pid_namespace(sweeps, htco):
    peak_kib, first_process = outputs(sweeps["hungry"])[0].split()
    assert first_process != Path("/proc/1/comm").read_text().strip()
    summary = sweeps["hungry"].resources(0)["summary"]
    assert "read_bytes" in summary
    for figure in ("peak_memory_bytes", "max_memory_bytes"):
        assert summary[figure] == pytest.approx(int(peak_kib) * 1024, rel=0.1)


def test_a_bundle_runs_in_the_image_that_an_attribute_names(sweeps, htco):
    assert outputs(sweeps["attribute"]) == ["0 in python", "1 in python"]
    assert len(set(jobs_of(sweeps["attribute"]))) == 1
    assert sweeps["attribute"].resources(0)["no_probe"] is None


def test_without_file_transfer_bundles_and_the_probe_need_only_the_jobs_folder(sweeps, htco):
    assert outputs(sweeps["shared"]) == [f"{index} in python" for index in range(3)]
    assert len(set(jobs_of(sweeps["shared"]))) == 2
    for index in (0, 2):
        wait_for(lambda index=index: sweeps["shared"].resources(index)["no_probe"] is None)
    assert not list(htco.work.glob(f".htco/bundles-*-{list(sweeps).index('shared') + 1}"))


def test_an_image_without_python_runs_its_jobs_bare_and_singly(sweeps, htco):
    assert outputs(sweeps["no_python"]) == ["0 in shell", "1 in shell"]
    assert sweeps["no_python"].status().resubmissions == 0
    assert re.match(r"the image \S+/shell/ has no Python", sweeps["no_python"].resources(0)["no_probe"])
    item = sweeps["fails"].until(0, "failed")
    assert [attempt.exit_code for attempt in item.attempts] == [2]


def test_an_image_without_a_shell_or_with_an_entry_point_runs_as_it_would(sweeps, htco):
    assert outputs(sweeps["no_shell"]) == ["0", "1", "2"]
    assert "launcher" in sweeps["no_shell"].resources(0)["no_probe"]
    assert (htco.home / "service.log").read_text().count("/static/ fail under htco's launcher") == 1
    assert outputs(sweeps["entry_point"]) == ["entry point a b"]
