"""What a job's container means for the launcher."""

from collections.abc import Callable, Mapping

import htcondor2

from orchestrator.condor.language import parser
from orchestrator.condor.language.expansion import expand_item
from orchestrator.core.sweeps.description import Description, Row

Lookup = Callable[[str], str | None]

IMAGES = ("container_image", "MY.ContainerImage", "MY.SingularityImage", "MY.WantOS")


def image(get: Lookup) -> str:
    """The job's image, or "" if it asks for none. A site may still force one on it."""
    return next(filter(None, map(get, IMAGES)), "").strip().strip('"')


def obstacle(get: Lookup) -> str | None:
    """Docker passes the executable to the image's entry point, which could do anything with the launcher."""
    if (get("universe") or "").lower() == "docker" or get("docker_image"):
        return "it runs in Docker"
    if image(get) and not get("executable"):
        return "it runs its image's entry point"
    own = get("container_image") or get("MY.ContainerImage") or ""
    if "docker://" in own and not parser.integer(get("docker_override_entrypoint") or "0"):
        return (
            "Docker may pass it to its image's entry point (docker_override_entrypoint = true prevents that)"
        )
    return None


def transfer_mode(get: Lookup) -> str:
    """The job's should_transfer_files as "yes", "no" or "if_needed"."""
    default = htcondor2.param.get("SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES", "if_needed")
    word = str(get("should_transfer_files") or default).strip().lower()
    return {"true": "yes", "false": "no"}.get(word, word)


def sees_only_its_folder(get: Lookup) -> bool:
    """Without file transfer, a container may be shown nothing but the job's initialdir."""
    return bool(image(get)) and transfer_mode(get) != "yes"


def commands_of(description: Description, index: int, row: Row, changes: Mapping[str, str]) -> Lookup:
    """Enough of one item's commands for `image` and `sees_only_its_folder`."""
    names = (*IMAGES, "should_transfer_files")
    return expand_item(description, index, row, names, first_cluster=None, changes=changes).get
