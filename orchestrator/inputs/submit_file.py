"""A submit file, cut into its queue statements.

HTCondor parses the commands. It stops at a queue statement, so each `queue` and `include` line is handed
to it as `queue 1`: the answer tells whether its `if`s let it reach that line. Files and commands are
then read here, once, in any encoding and with errors that name the line.
"""

import os
import re
import shutil
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from orchestrator.condor.language import parser
from orchestrator.condor.language.macros import Commands, attribute_form
from orchestrator.condor.language.vocabulary import is_command, main_spelling
from orchestrator.errors import InputError
from orchestrator.inputs.limits import MAX_INCLUDE_DEPTH
from orchestrator.inputs.lines import SourceLine, open_source, read_lines
from orchestrator.inputs.queue import Queue, read_queue
from orchestrator.system import bounded

_QUEUE = re.compile(r"(?:queue|iter(?:a|at|ate)?(?!\s*=))(?:\s+(.*))?", re.IGNORECASE)
_INCLUDE = re.compile(r"@?include(\s[^:=]*)?:\s*(.*)", re.IGNORECASE)
_INCLUDE_OPTIONS = re.compile(r"\s*(ifexists?\s*)?(command\s*(?:into\s+(\S+)\s*)?)?", re.IGNORECASE)
_LONG_VALUE = re.compile(r"([^\s=]+)\s*@=\s*(.*)")
_IF = re.compile(r":?(?:(if)\s.*|endif\b.*)", re.IGNORECASE)
_TESTS_A_MACRO = re.compile(r":?(el)?if\s.*\$", re.IGNORECASE)
_DAG = re.compile(r"(JOB|PARENT|SUBDAG|SPLICE|VARS|SCRIPT)\s+[^=\s]")


@dataclass(frozen=True)
class Statement:
    commands: Commands
    queue: Queue | None  # None where the description has no queue statement


def read_submit_file(
    path: str, known: Commands, assigned: Iterable[str], warnings: list[str]
) -> Iterator[Statement]:
    """`known` holds what was defined before the file's first line; `assigned` names the user's part of it."""
    with open(path, "rb") as file:
        bounded.allow(more_bytes=20 * os.fstat(file.fileno()).st_size)
        seen = list(read_lines(file, path))
    bounded.allow(seconds=len(seen) / 500, more_bytes=len(seen) * 10_000)
    lines = deque((line, 0) for line in seen)
    ignored = {name: known[name] for name in assigned if name in known}
    unused = [name for name in ignored if not is_command(attribute_form(name))]
    found = False
    while True:
        before = known
        known, line = _parse_to_queue(known, lines, seen)
        if line is None and found:
            if late := [name for name in known if is_command(name) and known[name] != before.get(name)]:
                warnings.append(
                    f"{path} sets {', '.join(late)} after its last queue statement, where no job gets it."
                    " Move that statement to the end."
                )
            break
        ignored = {name: text for name, text in ignored.items() if text not in known.get(name, "")}
        if line is None:
            yield Statement(known, None)
            break
        match = _QUEUE.fullmatch(line.text)
        assert match
        try:
            queue = read_queue(match[1] or "", known, lambda: lines.popleft()[0] if lines else None)
        except InputError as error:
            raise InputError(f"{line.place}: {error}") from None
        yield Statement(Commands(known), queue)
        found = True
        for name in queue.variables:
            known.pop(name, None)
    for name in ignored:
        warnings.append(
            f"{path} sets {name} itself, so the value given for it is ignored, as by condor_submit. To make"
            f" the file's a default, write `{name} = $({name}:VALUE)`."
        )
    for name in unused:
        if not any(name.lower() in line.text.lower() for line in seen):
            warnings.append(f"{path} never mentions {name}, so its value does nothing. Check its spelling.")


def one_line(name: str, value: str) -> str:
    """The bindings cannot carry a line break, so a value's lines are joined where that means the same."""
    lines = [line.strip() for line in value.strip().splitlines()] if re.search("[\r\n]", value) else [value]
    outer = main_spelling(name) in ("arguments", "environment")  # their double quotes hold the whole value
    quote = "'" if outer else '"'
    inside_quotes = any(line.replace('\\"', "").count(quote) % 2 for line in lines)
    if len(lines) > 1 and (inside_quotes or name.lower() == "shell"):
        raise InputError(f"The line breaks in the value of {name} cannot be carried. Write it on one line.")
    return " ".join(lines)


def _parse_to_queue(
    known: Commands, lines: deque[tuple[SourceLine, int]], seen: list[SourceLine]
) -> tuple[Commands, SourceLine | None]:
    """Consume lines, each with its include depth, up to the next queue statement that HTCondor reaches.

    Included lines are added to `seen`.
    """
    chunk: list[SourceLine] = []
    open_ifs = 0
    while lines:
        line, depth = lines.popleft()
        if long_value := _LONG_VALUE.fullmatch(line.text):
            line = _join_long_value(line, long_value[1], long_value[2], lines)
        if _TESTS_A_MACRO.match(line.text):
            so_far = _parse(known, chunk, open_ifs)[0]
            so_far.refuse_loops(so_far.reach([line.text]))
        open_ifs += _change_of_depth(line)
        include = _INCLUDE.fullmatch(line.text)
        if not include and not _QUEUE.fullmatch(line.text):
            chunk.append(line)
            continue
        commands, reached = _parse(known, [*chunk, line._replace(text="queue 1")], open_ifs)
        if not reached:
            continue
        if include:
            included = _include(line, include, commands, depth)
            seen += included
            lines.extendleft((new, depth + 1) for new in reversed(included))
        elif depth or open_ifs:
            raise InputError(
                f"{line.place}: HTCondor allows no queue statement inside an `if` or an included file."
                " Move it out; its count can be a macro."
            )
        else:
            return commands, line
    if open_ifs > 0:
        raise InputError(f"{chunk[-1].source}: an `if` is never closed. Add `endif`.")
    return _parse(known, chunk, 0)[0], None


def _change_of_depth(line: SourceLine) -> int:
    condition = _IF.fullmatch(line.text)
    return 0 if not condition else 1 if condition[1] else -1


def _parse(known: Commands, chunk: list[SourceLine], open_ifs: int) -> tuple[Commands, str]:
    if parsed := parser.parse(known, [line.text for line in chunk] + ["endif"] * open_ifs):
        return parsed
    # The bindings take a line such as `+A^ = 1`, but not the `MY.A^` that they make of it.
    for name, text in known.items():
        if not parser.parse({name: text}, []):
            raise InputError(f"HTCondor cannot take the name {name[:200]!r}. Use only letters, digits and _.")
    # The bindings do not say where they failed.
    depths = list(accumulate(map(_change_of_depth, chunk)))

    def fails_by(last: int) -> bool:
        return not parser.parse(known, [line.text for line in chunk[: last + 1]] + ["endif"] * depths[last])

    line = chunk[bisect_left(range(len(chunk) - 1), True, key=fails_by)]
    if _DAG.match(line.text):
        raise InputError(f"{line.source} is a DAG, not a submit file. Run it with condor_submit_dag.")
    raise InputError(
        f"{line.place}: HTCondor stops at {line.text[:200]!r}. A line must be `name = value`, a queue"
        " statement, `include : file`, a simple `if`, or a comment."
    )


def _join_long_value(
    line: SourceLine, name: str, tag: str, lines: deque[tuple[SourceLine, int]]
) -> SourceLine:
    parts: list[str] = []
    while lines:
        text = lines.popleft()[0].text
        if text == f"@{tag}":
            return line._replace(text=f"{name} = " + one_line(name, "\n".join(filter(None, parts))))
        parts.append(text)
    raise InputError(f"{line.place}: the value of {name} is never closed. End it with a line `@{tag}`.")


def _include(line: SourceLine, include: re.Match[str], commands: Commands, depth: int) -> list[SourceLine]:
    options = _INCLUDE_OPTIONS.fullmatch(include[1] or "")
    if not options:
        raise InputError(f"{line.place}: write `include [ifexist] [command [into FILE]] : NAME`.")
    if depth + 1 >= MAX_INCLUDE_DEPTH:
        raise InputError(f"{line.place}: includes nest {MAX_INCLUDE_DEPTH} deep. Does a file include itself?")
    optional = bool(options[1])
    runs = bool(options[2])
    name = parser.expand(commands, include[2])
    try:
        if options[3]:
            cache = parser.expand(commands, options[3])
            if not Path(cache).exists():
                with open_source(name, is_command=True) as output, open(cache, "wb") as copy:
                    shutil.copyfileobj(output, copy)
            name = cache
            runs = False
        if optional and not (shutil.which(name.split()[0]) if runs and name else Path(name).exists()):
            return []
        with open_source(name, is_command=runs) as file:
            return list(read_lines(file, name))
    except (InputError, OSError) as error:
        raise InputError(f"{line.place}: {error}") from None
