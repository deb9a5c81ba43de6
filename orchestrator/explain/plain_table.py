"""Collected lines as what CSV or JSON can hold. Memory stays flat, however many there are."""

import json
import pickle
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

from orchestrator.core.text import cell
from orchestrator.explain import fields
from orchestrator.explain.collect import OWN, Collector

_LINES_AT_ONCE = 20  # a line may hold a whole table


def rows(collector: Collector, counts: Counter[str], *, as_json: bool) -> Iterator[Any]:
    """Yield JSON's objects, or CSV's header and rows. `counts` gets the rows that need a warning."""
    names: dict[str, None] = {}
    # The lines wait in a file, since the last may bring a new column, or show that one is text.
    with tempfile.TemporaryFile() as spool:
        lines = collector.lines()
        while page := list(islice(lines, _LINES_AT_ONCE)):
            for line, texts in page:
                counts["error"] += line["state"] != "done" or (
                    line["error"] is not None and not line["stale"]
                )
                counts["stale"] += bool(line["stale"])
                counts["text"] += len(line) > len(OWN) + len(texts) and _make_plain(line, line, as_json)
            names |= dict.fromkeys(chain.from_iterable(line for line, _ in page))
            pickle.dump(page, spool)
        pairs = _read_back(spool)
        if as_json:
            yield from (_for_json(collector.settled(line, texts), texts, counts) for line, texts in pairs)
        else:
            yield map(cell, names)
            yield from (map(_cell, map(collector.settled(*pair).get, names)) for pair in pairs)


def _read_back(spool: IO[bytes]) -> Iterator[tuple[dict[str, Any], list[str]]]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        yield from pickle.load(spool)


def _make_plain(line: dict[str, Any], names: Iterable[str], as_json: bool) -> bool:
    """Return whether any of these fields had to become text, which `error` then says."""
    notes = []
    for name in [name for name in names if not fields.is_plain(line[name])]:
        lost: list[str] = []
        line[name] = fields.plain(line[name], lost, for_json=as_json)
        if lost:
            notes.append(f"{'JSON' if as_json else 'CSV'} cannot hold {lost[0]}, so in {name} it is text.")
    if notes:
        line["error"] = " ".join(filter(None, [line["error"], *notes]))
    return bool(notes)


def _for_json(line: dict[str, Any], texts: list[str], counts: Counter[str]) -> dict[str, Any]:
    counts["text"] += _make_plain(line, texts, True)
    return line


def _cell(value: Any) -> Any:
    """The writer itself leaves None empty, and gives a float all its digits."""
    kind = type(value)
    if value is None or kind is float or (kind is int and 0 <= value < 10**15):
        return value
    if kind is bool:
        return "true" if value else "false"
    return cell(str(value) if kind in (str, int) else json.dumps(value))
