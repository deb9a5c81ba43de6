"""Jobs that run as `nobody`, and so cannot read the user's folder, get their software and data."""

import os
import shutil

import pytest

from tests.pool import environments
from tests.pool.private_pool import run
from tests.root.site import ONE
from tests.root.test_containers import build_image

SMALL = ("request_memory=200", "request_disk=10M")


@pytest.fixture(scope="module")
def htco(start_site, htco_of, open_folder):
    # Without FUSE, Apptainer has to unpack an image, which HTCondor's own test of it does not try.
    program = shutil.which("apptainer")
    (runtime := open_folder / "apptainer").write_text(
        f'#!/bin/sh\nPATH=$PATH:{os.path.dirname(program)} exec {program} "$@"\n'
    )
    runtime.chmod(0o755)
    knobs = {"SINGULARITY": runtime, "SINGULARITY_EXTRA_ARGUMENTS": "--unsquash"}
    knobs |= {"STARTD_ATTRS": "HasSIF", "HasSIF": "true"}
    htco = htco_of(start_site("--nobody", "--apptainer", **knobs), ONE)
    htco.work.chmod(0o700)
    return htco


@pytest.mark.parametrize("bundle", [1, 2])
def test_an_environment_and_staged_programs_serve_another_user(htco, bundle):
    prefix = environments.virtual(htco.work / f"venv{bundle}")
    environments.install(prefix, "model", "1", "VALUE = 7")
    htco.write("tool", '#!/bin/sh\necho "$(id -un) $(cat reference.bin)"\n')
    htco.write("reference.bin", "data")
    htco.write(
        "fit.py",
        "import model, subprocess, sys\nsaid = subprocess.check_output('./tool', text=True)\n"
        "open(f'res/{sys.argv[1]}.txt', 'w').write(f'{model.VALUE} {said}')\n",
    )
    run(["chown", "-R", f"{ONE}:", htco.work])
    before = [os.stat(htco.work / name).st_mtime_ns for name in ("tool", "reference.bin")]
    flags = f"--env-from {prefix} --stage tool --stage reference.bin --bundle {bundle} --grid n=1..4"
    htco(
        "map",
        "--name",
        f"s{bundle}",
        *flags.split(),
        "--expect",
        "res/{n}.txt",
        *SMALL,
        "--",
        "python",
        "fit.py",
        "{n}",
    )
    assert [path.read_text() for path in htco.work.glob("res/*")] == ["7 nobody data\n"] * 4
    assert [os.stat(htco.work / name).st_mtime_ns for name in ("tool", "reference.bin")] == before
    shutil.rmtree(htco.work / "res")


@pytest.mark.parametrize("bundle", [1, 2])
def test_an_image_is_shared_among_submits_until_it_is_rebuilt(htco, open_folder, bundle):
    (folder := open_folder / f"image{bundle}").mkdir()
    image = build_image(folder, "python")
    htco.write("read.py", "#!/usr/bin/python3\nprint(open('/version').read())\n")
    commands = "container_image = image.sif\nexecutable = read.py\nshould_transfer_files = YES\n"
    htco.write(f"i{bundle}.sub", f"{commands}output = i.$(Process).out\nqueue {2 * bundle}")
    for version, command in (
        ("1", ("run", f"i{bundle}.sub", "--max-queued", "1", "--bundle", bundle, *SMALL)),
        ("2", ("refresh", f"i{bundle}")),
    ):
        (image / "version").write_text(version)
        run(["apptainer", "build", "--force", htco.work / "image.sif", image])
        htco(*command)
        assert [path.read_text() for path in htco.work.glob("i.*.out")] == [f"{version}\n"] * 2 * bundle
    scopes = htco.pool.run(
        "condor_history", "-constraint", f'JobBatchName == "i{bundle}"', "-af", "DAGManJobId"
    ).stdout.split()
    assert (len(scopes), len(set(scopes))) == (4, 2)
