"""Settle what a sweep's jobs are sent along, and refuse what cannot work before any job has tried it."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.condor import site, slots
from orchestrator.condor.connection import default_name
from orchestrator.condor.language import paths
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.submit import cargo as on_jobs
from orchestrator.condor.submit import containers, wrap
from orchestrator.core import units
from orchestrator.core.submitting import cargo
from orchestrator.core.sweeps.description import Cargo, Description, PackedEnvironment
from orchestrator.errors import InputError, UnavailableError
from orchestrator.options import size_in

log = logging.getLogger(__name__)

POOL_SECONDS = 10
_UNMADE_BYTES = 256 * units.MIB  # a guess for a staged file that a parent has yet to write


@dataclass(frozen=True, kw_only=True)
class Wish:
    """What `--stage`, `--env` and `--env-from` say. None leaves a sweep as it is."""

    staged: Sequence[str] | None = None
    prefix: str | None = None  # it is empty for no environment

    @classmethod
    def taken_from(cls, options: dict[str, Any], active: Callable[[], str] | None = None) -> "Wish":
        from orchestrator.control.shipping import environments

        stage, env, other = (options.pop(name, None) for name in ("stage", "env", "env_from"))
        if env is not None and other:
            raise InputError("Give either --env, for the active environment, or --env-from.")
        if env:
            other = active() if active else environments.active(os.environ)
        names = [stage] if isinstance(stage, str | os.PathLike) else stage
        return cls(
            staged=None if names is None else [os.fspath(name) for name in names if name != "none"],
            prefix=os.path.abspath(os.path.expanduser(other)) if other else None if env is None else "",
        )


def shares_no_files(schedd: str | None) -> bool:
    return slots.is_unmet(wrap.on_shared_files(lambda _: None), POOL_SECONDS, schedd)


def asked(description: Description, wish: Wish, earlier: Cargo) -> Description:
    """Take the wish in without packing anything or asking the pool, which will do for a comparison."""
    staged = earlier.staged if wish.staged is None else _tidied(description, wish.staged)
    environment = earlier.environment
    if wish.prefix is not None and wish.prefix != earlier.asked[1]:
        unpacked = PackedEnvironment(prefix=wish.prefix, is_conda=False, archives=(), inventory="")
        environment = unpacked if wish.prefix else None
    return replace(description, cargo=replace(earlier, staged=staged, environment=environment))


def _tidied(description: Description, names: Sequence[str]) -> tuple[str, ...]:
    folder = description.folder
    images = [os.path.join(folder, name) for name in _images(description)]
    found = []
    for name in names:
        path = os.path.normpath(os.path.join(folder, os.path.expanduser(name)))
        if "://" in name or not name or wrap.UNSAFE_IN_FILE_LIST.search(path) or "$(" in path or "{" in path:
            raise InputError(
                f"--stage {name!r} cannot be sent. Give a local file or folder that all items need, "
                "without a comma, a quote or a macro in its path."
            )
        if cargo.is_within(folder, [path]):
            raise InputError(f"--stage {name} holds the sweep's own folder. Name only what the jobs read.")
        if path not in images:  # an image is staged anyway
            found.append(path.removeprefix(f"{folder}/"))
    return tuple(sorted(one for one in set(found) if not cargo.is_within(one, set(found) - {one})))


def _images(description: Description) -> list[str]:
    """The local container image that HTCondor would send with each job, if all items have the same."""
    commands = [Commands(block.commands) for block in description.blocks]
    names = {(one.text("container_image") or "").strip('" ') for one in commands}
    name = names.pop()
    is_left = any(
        paths.is_false(one.text("transfer_container")) or one.text("initialdir") for one in commands
    )
    is_sent = (
        not is_left and containers.transfer_mode(commands[0].text) != "no" and not name.startswith("/cvmfs/")
    )
    return [name] if is_sent and not names and os.path.isfile(os.path.join(description.folder, name)) else []


def loaded(
    description: Description, schedd: str | None, *, waits: bool, spool: bool, packs: bool = True
) -> Description:
    """Check and pack what `asked` has put in. With `waits`, a parent may yet write the staged files."""
    get = Commands(description.blocks[0].commands).text
    mode = "yes" if spool else containers.transfer_mode(get)
    found = replace(description.cargo, images=tuple(_images(description)), setup_seconds=0, slots=None)
    if found.is_asked_for and (why := wrap.why_not_preceded(description)):
        raise InputError(
            f"--stage and --env start a script in the job's place, which cannot be, since {why}."
        )
    if found.is_asked_for and wrap.UNSAFE_IN_FILE_LIST.search(description.folder):
        raise InputError(
            f"HTCondor cannot send files from {description.folder!r}. Submit from another folder."
        )
    has_dependencies = bool(description.map_folder) and mode != "no"
    if description.function and mode == "if_needed":  # most calls would be sent their files for nothing
        has_dependencies = shares_no_files(schedd)
    found = replace(found, has_dependencies=has_dependencies)
    sent = _staged_bytes(description, waits=waits)
    sent += sum(os.path.getsize(os.path.join(description.folder, name)) for name in found.images)
    if found.environment:
        found = replace(
            found, environment=pack_environment(description, found.environment, schedd, packs=packs)
        )
        sent += sum(map(os.path.getsize, found.environment.archives if found.environment else ()))
    if found.is_asked_for or found.images:
        found = _weighed(replace(description, cargo=found), 0 if mode == "no" else sent, schedd, spool=spool)
    return replace(description, cargo=found)


def _staged_bytes(description: Description, *, waits: bool) -> int:
    staged = on_jobs.staged(description)
    names = [one.name for one in staged]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(
            f"Two staged inputs are named {twice}, and HTCondor puts them side by side. Rename one."
        )
    for one in staged:
        other = os.path.join(description.folder, one.name)
        if (
            description.map_folder
            and os.path.exists(other)
            and os.path.realpath(other) != os.path.realpath(one.source)
        ):
            raise InputError(
                f"{one.path} arrives as {one.name}, which another file is called. Stage its folder instead."
            )
    return sum(
        _UNMADE_BYTES
        if waits and not os.path.exists(one.source)
        else sum(status.st_size for status in on_jobs.statuses(one.source).values())
        for one in staged
    )


def pack_environment(
    description: Description, known: PackedEnvironment, schedd: str | None, *, packs: bool
) -> PackedEnvironment:
    from orchestrator.control.shipping import environments, packing

    environment = environments.Environment(known.prefix)
    get = Commands(description.blocks[0].commands).text
    needs = environment.needs()
    if containers.image(get) or get("docker_image"):  # the system is then the image's
        needs = [need for need in needs if ".Arch " in need.clause]
    for need in needs:
        if slots.is_unmet(need.clause, POOL_SECONDS, schedd):
            raise InputError(
                f"No machine of the pool can run {known.prefix}. {need.complaint}. Nothing was submitted."
            )
    requirements = " && ".join(need.clause for need in needs) or "true"
    if not packs:
        return replace(known, archives=(), requirements=requirements)
    return packing.pack(environment, description.folder, requirements)


def _weighed(description: Description, sent_bytes: int, schedd: str | None, *, spool: bool) -> Cargo:
    found, get = description.cargo, Commands(description.blocks[0].commands).text
    requests = {
        "Cpus": size_in("k", get("request_cpus")) or 1,
        "GPUs": size_in("k", get("request_gpus")) or 0,
        "Memory": size_in("m", get("request_memory")) or 0,
    }
    with suppress(UnavailableError):
        room = slots.capacity(
            requests, found.environment.requirements if found.environment else "true", POOL_SECONDS
        )
        found = replace(found, slots=room.jobs or None)
        can_share = (
            room.shares_files and not spool and cargo.can_be_common([description.folder, *description.copied])
        )
        if can_share and site.schedd_version(schedd or default_name(), POOL_SECONDS) >= on_jobs.COMMON_FROM:
            sent_bytes = 0
    unpacked = found.environment.unpacked_bytes if found.environment else 0
    return replace(found, setup_seconds=cargo.setup_seconds(sent_bytes, unpacked))
