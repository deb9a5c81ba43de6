"""The Redis streams: jobs' transitions for people, and every kind of move for the workers.

A transition's entry has its row's id, so publishing twice adds nothing.
"""

import json
from typing import Any, NamedTuple

from redis import Redis

from orchestrator.host.home import Home
from orchestrator.store.database import Store
from orchestrator.store.status import story
from orchestrator.views import Event

LENGTH = 10_000  # entries kept; SQL has the rest
_MOVES = 100


class MovesEntry(NamedTuple):
    id: str
    schedd: str
    moves: list[str]


def connect(url: str) -> Redis:
    return Redis.from_url(url, socket_timeout=5, socket_connect_timeout=5, decode_responses=True)


def key(home: Home, store: Store, kind: str = "transitions") -> str:
    """Each database has one stream of a kind, however many services share it."""
    return f"htco:{store.engine.url.database if store.is_shared else home.id}:{kind}"


def publish_moves(redis: Redis, home: Home, store: Store, schedd: str) -> None:
    """All moves of a task go in one entry. If that is lost, the next tick's scan stands in."""
    if moves := store.take_moves():
        redis.xadd(
            key(home, store, "moves"), {"schedd": schedd, "moves": " ".join(sorted(moves))}, maxlen=_MOVES
        )


def read_moves(
    redis: Redis, home: Home, store: Store, after: str, *, wait_ms: int | None
) -> list[MovesEntry]:
    answer: Any = redis.xread({key(home, store, "moves"): after}, block=wait_ms)
    entries = answer[0][1] if answer else []
    return [MovesEntry(entry_id, fields["schedd"], fields["moves"].split()) for entry_id, fields in entries]


def publish(redis: Redis, home: Home, store: Store) -> None:
    """Append whatever the stream lacks. After Redis was lost, that is the newest transitions again."""
    name = key(home, store)
    newest: Any = redis.xrevrange(name, count=1)
    with store.read() as session:
        events = story.events(session, after=_number(newest[0][0]) if newest else 0, last=LENGTH)
    with redis.pipeline(transaction=False) as pipeline:
        for event in events:
            pipeline.xadd(name, {"event": json.dumps(vars(event))}, id=f"{event.id}-0", maxlen=LENGTH)
        pipeline.execute(raise_on_error=False)  # another schedd's worker may have been quicker


def read(redis: Redis, name: str, after: int) -> list[Event]:
    """Wait up to a second for entries after that id."""
    answer: Any = redis.xread({name: f"{after}-0"}, count=1000, block=1000)
    entries = answer[0][1] if answer else []
    return [Event.from_json(json.loads(fields["event"])) for _, fields in entries]


def _number(entry_id: str) -> int:
    return int(entry_id.partition("-")[0])
