"""The Redis stream of transitions. An entry's id is its row's, so publishing twice adds nothing."""

import json
from dataclasses import asdict
from typing import Any

from redis import Redis

from orchestrator.host.home import Home
from orchestrator.store import story
from orchestrator.store.database import Store
from orchestrator.views import Event

LENGTH = 10_000  # entries kept; SQL has the rest


def connect(url: str) -> Redis:
    return Redis.from_url(url, socket_timeout=5, socket_connect_timeout=5, decode_responses=True)


def key(home: Home, store: Store) -> str:
    """One stream for each database, however many services share it."""
    return f"htco:{store.engine.url.database if store.is_shared else home.id}:transitions"


def publish(redis: Redis, home: Home, store: Store) -> None:
    """Append whatever the stream lacks. After Redis was lost, that is the newest transitions again."""
    name = key(home, store)
    newest: Any = redis.xrevrange(name, count=1)
    with store.read() as session:
        events = story.events(session, after=_number(newest[0][0]) if newest else 0, last=LENGTH)
    with redis.pipeline(transaction=False) as pipeline:
        for event in events:
            pipeline.xadd(name, {"event": json.dumps(asdict(event))}, id=f"{event.id}-0", maxlen=LENGTH)
        pipeline.execute(raise_on_error=False)  # another schedd's worker may have been quicker


def read(redis: Redis, name: str, after: int) -> list[Event]:
    """Waits a second for entries behind that id."""
    answer: Any = redis.xread({name: f"{after}-0"}, count=1000, block=1000)
    entries = answer[0][1] if answer else []
    return [Event.from_json(json.loads(fields["event"])) for _, fields in entries]


def _number(entry_id: str) -> int:
    return int(entry_id.partition("-")[0])
