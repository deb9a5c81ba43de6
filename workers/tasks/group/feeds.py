"""Write our feed to `group_folder`, and read the members' feeds from there."""

import logging
from contextlib import suppress

from orchestrator.errors import UnavailableError
from orchestrator.files import publishing
from orchestrator.host import group_folder, service
from orchestrator.host.group_folder import NOTICE, PageNotice, Refusal
from orchestrator.store.group import feeds, review
from workers.runtime.context import Context

log = logging.getLogger(__name__)

_MOST_REFUSALS = 1000


def publish_feed(context: Context) -> None:
    publishing.publish(context.home, context.settings, context.store, context.clock())


def read_feeds(context: Context) -> None:
    settings = context.settings
    if not (settings.group_folder and settings.watches):
        return
    now = context.clock()
    with context.store.read() as session:
        known = feeds.services_by_version(session)
        ours = feeds.our_services(session)
    arrivals = {}
    present = set()
    refusals = []
    try:
        for found in group_folder.feeds(context.home, settings.group_folder, known, now):
            if isinstance(found, Refusal):
                refusals.append(found)
            elif found.key[1] not in ours:
                present.add(found.key)
                if found.feed:
                    entry = found.entry
                    arrivals[found.key] = feeds.Arrival.of(found.feed, entry.version, entry.status.st_mtime)
    except UnavailableError as error:
        # The feeds stay as they were: their members are not at fault, and their alerts must not resolve.
        with context.store.write() as session:
            review.note_folder_error(session, str(error))
        raise
    refusals = sorted(refusals)[:_MOST_REFUSALS]
    with context.store.write() as session:
        feeds.save(session, arrivals, present, settings.poll_seconds, now)
        for sentence in review.note_refusals(session, [(refusal.user, str(refusal)) for refusal in refusals]):
            log.warning("%s", sentence)
    _post_notice(context, refusals)


def _post_notice(context: Context, refusals: list[Refusal]) -> None:
    """Tell the members where the page is, which port to keep off, and whose feeds are refused."""
    folder = context.settings.group_folder
    running = service.running(context.home)
    if folder is None or running is None or not running.url or (running.on_demand and not running.stays):
        return
    refused = {refusal.name: refusal.problem for refusal in refusals}
    content = PageNotice(url=running.url, host=context.home.host, refused=refused).model_dump_json().encode()
    with suppress(OSError):
        path = folder / group_folder.own_name(context.home, NOTICE)
        if path.lstat().st_size == len(content) and path.read_bytes() == content:
            return
    group_folder.write(context.home, folder, NOTICE, content)
