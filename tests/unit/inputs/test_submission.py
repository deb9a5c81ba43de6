"""A batch before it is sent, and the process that sends it."""

import os

import pytest

from orchestrator.condor.submit import launcher
from orchestrator.condor.submit.environment import adopt
from orchestrator.condor.submit.submission import Submission
from orchestrator.core.sweeps.description import Block, Description, Row
from orchestrator.errors import InputError
from orchestrator.inputs import load
from orchestrator.system.processes import call_in_child


def batch(commands, itemdata=None):
    loaded = load(commands, itemdata)
    return Submission(loaded.description, list(enumerate(loaded.rows)), 7)


def adopted(description, function):
    return call_in_child(lambda: (adopt(description), function())[1], seconds=60, what="The child")


def test_a_replaced_command_leaves_its_dependants_alone():
    submission = batch({"executable": "fit", "output": "$(executable).$Fn(executable)"})
    submission.set("executable", "/bin/sh")
    assert (submission.expand(0, "executable"), submission.expand(0, "output")) == ("/bin/sh", "fit.fit")


def test_a_changed_request_wins_over_items_and_attributes_and_is_followed():
    submission = batch({"+RequestMemory": "1", "m": "$(request_memory)"}, [{"request_memory": 2}])
    submission.set("request_memory", "$(request_memory) * 2")
    assert (submission.expand(0, "m"), submission.get("MY.RequestMemory")) == ("2 * 2", None)


def test_values_for_each_job_are_not_expanded_again():
    submission, values = batch({}, ["a", "b"]), ["$(Item) \\", "$$(Arch)"]
    submission.set_each("description", values)
    assert [submission.expand(n, "description").strip() for n in range(2)] == values


@pytest.mark.parametrize(("command", "text"), [("a", "1\nqueue 9"), ("a b", "1"), ("b", "$(a)")])
def test_a_change_is_one_command_that_can_be_expanded(command, text):
    with pytest.raises(InputError):
        batch({"a": "$(b)"}).set(command, text)


@pytest.mark.parametrize(("getenv", "sees_path"), [("true", False), ("false", True)])
def test_the_services_environment_never_reaches_a_job(monkeypatch, getenv, sees_path):
    monkeypatch.delenv("PATH")
    description = load({"getenv": getenv}).description
    monkeypatch.setenv("PATH", "/the/services")
    monkeypatch.setenv("SECRET", "the service's")
    monkeypatch.chdir("/")
    folder, names = adopted(description, lambda: (os.getcwd(), set(os.environ)))
    assert (folder, "SECRET" in names, "PATH" in names) == (description.folder, False, sees_path)


def test_each_batch_draws_its_own_random_numbers():
    commands = {"seed": "$RANDOM_INTEGER(0,2000000000)"}
    batch(commands).expand(0, "seed")  # seeds the generator that the children inherit
    description = load(commands).description
    assert len({adopted(description, lambda: batch(commands).expand(0, "seed")) for _ in range(3)}) == 3


def test_a_sweeps_folder_that_goes_while_its_jobs_folders_are_made_is_not_made_anew(tmp_path, monkeypatch):
    (project := tmp_path / "disk/project").mkdir(parents=True)
    block = Block(commands={"executable": "/bin/true", "output": "out/a/o", "error": "../errors/e"})
    submission = Submission(
        Description(folder=str(project), environment={}, blocks=(block,)), [(0, Row())], 1
    )
    submission.create_folders()
    assert (project / "out/a").is_dir()
    assert (tmp_path / "disk/errors").is_dir()

    (tmp_path / "disk").rename(tmp_path / "away")
    monkeypatch.setattr("os.path.isdir", lambda _: True)  # as it was a moment ago
    submission.create_folders()
    with pytest.raises(FileNotFoundError):
        launcher.install(project / ".htco-bundles", str(project))
    assert not (tmp_path / "disk").exists()
