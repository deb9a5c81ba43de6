"""All tasks by name, and the bookkeeping around each run of one."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from redis import RedisError

from orchestrator.errors import HtcoError
from orchestrator.host import faults
from orchestrator.store import stream
from orchestrator.store.database import DatabaseError
from workers.runtime import logins, reactions
from workers.runtime.context import Context
from workers.tasks.feed_bundles.task import feed_bundles
from workers.tasks.finish_updates import finish_updates
from workers.tasks.group.feeds import publish_feed, read_feeds
from workers.tasks.group.follow_history import follow_history
from workers.tasks.group.review_group import review_group
from workers.tasks.merge import merge
from workers.tasks.notify import notify
from workers.tasks.outputs.deliver import deliver
from workers.tasks.outputs.fetch import fetch
from workers.tasks.poll.look_at_pool import look_at_pool
from workers.tasks.poll.task import poll
from workers.tasks.records import judge, watch
from workers.tasks.recover.task import recover
from workers.tasks.repair import repair
from workers.tasks.top_up.task import top_up
from workers.tasks.usage import record_usage

log = logging.getLogger(__name__)

TASKS: dict[str, Callable[..., list[str] | None]] = {
    task.__name__: task
    for task in (
        *(poll, recover, top_up, repair, fetch, deliver, finish_updates, merge, notify, look_at_pool),
        *(record_usage, feed_bundles, watch, judge, publish_feed, read_feeds, follow_history, review_group),
    )
}
_ERROR_SECONDS = 900
_FIRST_TO_AUTHENTICATE = ("poll", "fetch", "record_usage")  # each worker has an environment of its own


def run_task(context: Context, name: str, **arguments: Any) -> list[str]:
    """Run one task, keep its books and publish its moves. Returns the tasks that it asks for itself."""
    started = time.monotonic()
    following = None
    failed = True
    try:
        if name in _FIRST_TO_AUTHENTICATE:
            logins.follow(context)
        following = TASKS[name](context, **arguments)
        failed = False
    except HtcoError as error:
        log.warning("%s: %s", name, error)
        if isinstance(error, DatabaseError):
            with suppress(RedisError):
                context.redis.set(faults.key(context.home), str(error), ex=_ERROR_SECONDS)
    except Exception:
        log.exception("%s failed; the next poll will send it again", name)
    context.memory.tally.add(name, time.monotonic() - started, failed)
    with suppress(HtcoError, RedisError):  # the next task catches up
        if name == "poll" and not failed:
            context.redis.delete(faults.key(context.home))
        stream.publish_moves(context.redis, context.home, context.store, context.name)
        context.memory.tally.save_if_due(context.store)
        if name in reactions.AT_THE_SCHEDD:  # only those write jobs' transitions
            stream.publish(context.redis, context.home, context.store)
    return following or []
