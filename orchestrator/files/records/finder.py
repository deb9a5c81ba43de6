"""Find what an item depends on, from its command line onward: what it shares with others, and its own."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from orchestrator.condor.language import macros, paths, quoting, words
from orchestrator.condor.language.expansion import Expansion
from orchestrator.condor.language.vocabulary import main_spelling
from orchestrator.core.records import outputs, patterns
from orchestrator.core.records.mentions import UNKNOWN, Access, suffix_of
from orchestrator.core.records.outputs import OwnOutput
from orchestrator.core.records.patterns import Patterns
from orchestrator.core.records.record import SENT, Dependencies, Dependency, Fingerprint, Package, Use
from orchestrator.core.sweeps.description import NUMBERING, SEARCH_PATH, Description, Recipe, Row, split_files
from orchestrator.errors import InputError
from orchestrator.files import products
from orchestrator.files.records import installations, logins
from orchestrator.files.records.disk import Disk
from orchestrator.files.records.imports import Sites
from orchestrator.files.records.reach import Reach, Resolved, Surroundings, resolve
from orchestrator.files.records.walk import SharedWalks, Walk
from orchestrator.options import Options

_IMAGES = ("container_image", "MY.SingularityImage")
_COMMANDS = (
    *("executable", "transfer_executable", "arguments", "shell", "environment", "initialdir"),
    *("input", "transfer_input", "transfer_input_files", *_IMAGES),
)
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e-\d+)?")
_MOST_OWN_FILES = 16  # an item's share of a program's files is stored apart only while it is this small
# These stand in for an item's values, to see what becomes of them in a path. Any macro function takes them.
_A_NUMBER, _A_WORD = "739160482", "739160483"


class ItemDependencies(NamedTuple):
    shared: Dependencies  # the same object for items that have the same
    own: Dependencies | None
    sent: Sequence[str] = ()  # the declared inputs, even those that are outputs too


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What a finder needs to know of a sweep, beyond a recipe."""

    options: Options
    examples: Sequence[tuple[int, Row]]  # what these items have in common counts as shared
    written: OwnOutput = OwnOutput()  # noqa: RUF009 (frozen)
    # While parents are still at work, a wildcard would catch outputs that are meant for other items.
    of_others: frozenset[str] = frozenset()


class _Part(NamedTuple):
    reach: Reach
    shared: Resolved
    own: Resolved


def sent_modules(description: Description) -> list[Dependency]:
    return [
        Dependency(os.path.join(description.folder, path), Use.CODE, Fingerprint(content, syntax, SENT))
        for path, (content, syntax) in description.modules.items()
    ]


class Finder:
    """It remembers what it has seen, so use it for one look, and inside `patiently`."""

    def __init__(self, recipe: Recipe, scope: Scope, disk: Disk) -> None:
        self._recipe = recipe
        self._scope = scope
        # An earlier recipe may have fewer blocks than the items' rows name now.
        self._examples = [one for one in scope.examples if one[1].block < len(recipe.description.blocks)]
        self._disk = disk
        self._folder = recipe.description.folder
        self._depends = {f"htco_depends{at}": text for at, text in enumerate(scope.options.depends)}
        self._expansion = Expansion(
            replace(recipe, changes=recipe.changes | self._depends), [*_COMMANDS, *self._depends]
        )
        self._products = products.Products(recipe)
        self._search = SharedWalks(disk, logins.environment_of(recipe.description, disk), Sites(disk))
        self._ignored = patterns.Ignored(scope.options.ignore, self._folder)
        self._of_others = Patterns(scope.of_others)
        self._parts: dict[int, _Part] = {}
        self._shared: dict[object, Dependencies] = {}
        self._sent = {file.path: file for file in sent_modules(recipe.description)}
        self._packed = installations.inventory_of(recipe.description.cargo.environment, disk)
        self._writes: set[str] = set()
        self._of_inputs: dict[str, bool] = {}
        self._of_calls: dict[object, ItemDependencies] = {}

    def of(self, index: int, row: Row) -> ItemDependencies:
        """If its commands cannot be expanded it has none, and its submit says what is wrong."""
        if (kind := self._kind_of_call(index, row)) is None:
            return self._found(index, row)
        if kind not in self._of_calls:
            self._of_calls[kind] = self._found(index, row)
        return self._of_calls[kind]

    def _kind_of_call(self, index: int, row: Row) -> object:
        """Calls come by the thousand each second, and most differ only in numbers that name no file."""
        if not self._has_plain_calls:
            return None
        with suppress(InputError, OSError):
            job = self._expansion.of(index, row) | {"arguments": ""}
            values = (
                one for one in row.params.values() if not _NUMBER.fullmatch(one) or self._names_a_file(one)
            )
            return row.block, *job.values(), *values
        return None

    def _names_a_file(self, word: str) -> bool:
        return self._disk.status(f"{self._folder}/{word}") is not None

    @cached_property
    def _has_plain_calls(self) -> bool:
        """Such calls have no files of their own that the description knows of."""
        recipe = self._recipe
        names = [
            name
            for commands in (recipe.changes, *(one.commands for one in recipe.description.blocks))
            for name in commands
        ]
        has_files = recipe.expect or self._depends or self._scope.of_others
        return bool(recipe.description.function) and not (
            has_files or "transfer_output_files" in map(main_spelling, names)
        )

    def _found(self, index: int, row: Row) -> ItemDependencies:
        try:
            walk = self._walk(index, row)
            its_outputs = set(self._products.all_of(index, row))
        except InputError:
            return ItemDependencies(Dependencies(), None)
        self._writes.update(
            patterns.of_siblings(one, self._folder, row.params.values()) for one in walk.reach.writes
        )
        parts = [self._part(reach) for reach in walk.programs]
        line = self._split(walk.reach, its_outputs)
        for path in self._of_its_parent(walk, index, row) if self._of_others else ():
            line.own.add(path, Use.READ, is_listed=False)
        key = (
            *map(id, walk.programs),
            *line.shared.files.items(),
            *line.shared.places,
            *sorted(line.reach.packages),
            *sorted(line.reach.variables),
            *line.reach.programs.values(),
            *line.shared.unchecked,
            *self._disk.unanswered,
        )
        parts.append(line)
        if key not in self._shared:
            self._shared[key] = self._with_the_rest(
                self._dependencies(part.shared for part in parts), [part.reach for part in parts]
            )
        return ItemDependencies(
            self._shared[key],
            self._dependencies((part.own for part in parts), its_outputs) or None,
            list(map(patterns.unescape, walk.reach.declared)),
        )

    def _of_its_parent(self, walk: Walk, index: int, row: Row) -> Iterator[str]:
        """Of all the parents' files that `f"out/{x}.txt"` stands for, one may have a value of this item."""
        for pattern, accesses in (pair for reach in walk.programs for pair in reach.mentions.items()):
            if pattern.count(UNKNOWN) == 1 and Access.WRITE not in accesses:
                paths = {
                    patterns.unescape(pattern).replace(UNKNOWN, one)
                    for one in row.params.values() or [str(index)]
                }
                found = [path for path in paths if self._of_others.match(path) and self._disk.is_file(path)]
                yield from (path for path in found if len(found) == 1 and not self._ignored.match(path))

    def declared_by(self, index: int, row: Row, texts: Sequence[str]) -> list[str]:
        """The files that some patterns of --depends stand for."""
        job = self._expansion.of(index, row)
        names = (name for name, text in self._depends.items() if text in texts and name in job)
        reach = Reach(declared={patterns.within(self._folder, job[name]) for name in names})
        return list(
            self._without_outputs(resolve(reach, self._disk, self._folder, lambda _: False), set()).files
        )

    @property
    def written(self) -> OwnOutput:
        """What the description and the code say that the sweep writes."""
        return self.described | OwnOutput(likely=frozenset(sorted(self._writes)[:200]))

    def _walk(self, index: int, row: Row) -> Walk:
        description = self._recipe.description
        job = self._expansion.of(index, row)
        start = os.path.normpath(paths.working_folder(job, self._folder))
        walk = Walk(self._search, is_of_an_item=True)
        around = Surroundings(folders=(start,))
        for name, value in quoting.split_variables(job.get("environment", "").strip()).items():
            around.variables[name] = patterns.escape(value)
            walk.variable(name, around.variables[name], around)
        self._declare(walk, job, row, around)
        arguments = quoting.split_arguments(job.get("arguments", "").strip())
        if description.map_folder:  # its own executable only starts the command
            arguments = list(map(words.restored, arguments))
        if description.function:
            self._call(walk, arguments[0], row, around)
        elif description.map_folder:
            walk.run(
                list(map(patterns.escape, ["sh"] * (arguments[:1] == [words.SHELL_LINE]) + arguments)), around
            )
        elif "shell" in job:
            walk.line(job["shell"], around)
        else:
            home = self._folder if paths.sends_executable(job.get("transfer_executable")) else start
            program = os.path.join(home, job.get("executable", "").strip())
            walk.run(list(map(patterns.escape, [program, *arguments])), around)
        return walk

    def _declare(self, walk: Walk, job: Mapping[str, str], row: Row, around: Surroundings) -> None:
        images = (
            os.path.join(around.folders[0], name)
            for command in _IMAGES
            if paths.is_local(name := job.get(command, "").strip('" ')) and name
        )
        sent = paths.input_files(dict(job, transfer_input="true"), self._folder)
        sent += (os.path.join(self._folder, name) for name in split_files(self._recipe.description, row))
        sent += (os.path.join(self._folder, name) for name in self._recipe.description.cargo.staged)
        files = [
            os.path.normpath(path)
            for path in (*sent, *filter(self._disk.is_file, images))
            if not self._is_ours(path)
        ]
        given = [patterns.within(self._folder, job[name].strip()) for name in self._depends if name in job]
        walk.reach.declared.update(map(patterns.escape, files), given)
        # Files that are sent along end up side by side, so the code finds them under their bare names.
        sources = dict.fromkeys(os.path.dirname(path) for path in files if path.endswith(".py"))
        around.folders = tuple(dict.fromkeys([*around.folders, *sources]))[:4]
        for path in map(patterns.unescape, given):
            walk.follow_if_telling(path, around)

    def _is_ours(self, path: str) -> bool:
        return paths.is_hidden(path.removeprefix(self._folder))

    def _call(self, walk: Walk, python: str, row: Row, around: Surroundings) -> None:
        description = self._recipe.description
        walk.run([patterns.escape(python)], around)
        around.variables["PYTHONPATH"] = patterns.escape(self._search.environment.get(SEARCH_PATH, ""))
        pickle = f"{description.private_folder}/{description.function}"
        walk.program(pickle, around, lambda other, its: other.function(pickle, its))
        walk.reach.code.update(self._sent)
        for value in row.params.values():
            walk.argument(patterns.escape(value), around)

    def _part(self, reach: Reach) -> _Part:
        if id(reach) not in self._parts:
            self._writes.update(reach.writes)
            part = self._split(reach, set())
            if len(part.own.files) > _MOST_OWN_FILES:
                part = _Part(reach, self._resolved(reach, set()), Resolved())
            self._parts[id(reach)] = part
        return self._parts[id(reach)]

    def _split(self, reach: Reach, outputs: set[str]) -> _Part:
        found = self._resolved(reach, outputs)
        part = _Part(reach, Resolved(unchecked=found.unchecked), Resolved())
        for path, how in found.files.items():
            (part.shared if path in self._common else part.own).files[path] = how
        for pattern, place in found.places.items():
            (part.shared if pattern in self._common else part.own).places[pattern] = place
        return part

    @cached_property
    def _common(self) -> set[str]:
        each = []
        for index, row in self._examples:
            with suppress(InputError):
                walk = self._walk(index, row)
                found = [self._resolved(reach, set()) for reach in (walk.reach, *walk.programs)]
                each.append({path for one in found for path in (*one.files, *one.places)})
        return set.intersection(*each) if each else set()

    def _resolved(self, reach: Reach, outputs: set[str]) -> Resolved:
        return self._without_outputs(resolve(reach, self._disk, self._folder, self._holds_outputs), outputs)

    def _holds_outputs(self, pattern: str) -> bool:
        if self.described.surely.match(pattern):
            return not self._is_of_inputs(pattern)
        return self._written.surely.match(pattern)

    def _is_of_inputs(self, pattern: str) -> bool:
        """The shape of `run_$(n).json` takes in `run_*_config.json`, which yet matches no item's output."""
        if pattern not in self._of_inputs:
            self._of_inputs[pattern] = (
                patterns.has_a_name(pattern)
                and not patterns.is_literal(pattern)
                and not any(map(Patterns([pattern]).match, self._example_products))
            )
        return self._of_inputs[pattern]

    @cached_property
    def _example_products(self) -> list[str]:
        with suppress(InputError):
            return [path for one in self._examples for path in self._products.all_of(*one)]
        return []

    def _without_outputs(self, found: Resolved, outputs: set[str]) -> Resolved:
        kept = Resolved(
            unchecked={path: why for path, why in found.unchecked.items() if not self._ignored.match(path)}
        )
        its_own = Patterns(map(patterns.escape, outputs)) if found.files else Patterns()
        passed_over = []
        inputs = Patterns(filter(self._is_of_inputs, found.places))
        for path, (use, is_listed) in found.files.items():
            if is_listed and self.described.probably.match(path):
                is_listed = not inputs.match(path)
                use = Use.MENTIONED if is_listed and use is Use.READ else use
            elif use is Use.CODE and suffix_of(path) != ".py" and self._scope.written.by_name.match(path):
                use = Use.MENTIONED  # such as a notebook that the job writes
            if (
                is_listed
                and not use.is_certain
                and (self._of_others.match(path) or self._per_item.match(path))
            ):
                passed_over.append(path)
            elif not (
                self._ignored.match(path)
                or its_own.match(path)
                or self._written.covers(path, use, is_listed=is_listed)
                or self._is_ours(path)
            ):
                kept.files[path] = (use, is_listed)
        for pattern, place in found.places.items():
            if (
                patterns.unescape(pattern) not in found.unchecked
                and not self._ignored.match(pattern)
                and not its_own.match(pattern)
            ):
                # Files that were passed over would look new later.
                is_whole = not any(map(Patterns([pattern]).match, passed_over))
                kept.places[pattern] = place._replace(is_open=place.is_open and is_whole)
        return kept

    def _dependencies(self, parts: Iterable[Resolved], outputs: Iterable[str] = ()) -> Dependencies:
        found = Resolved()
        for part in parts:
            for path, (use, is_listed) in part.files.items():
                found.add(path, use, is_listed=is_listed)
            found.places |= part.places
            found.unchecked |= part.unchecked
        files = sorted(pair for pair in found.files.items() if pair[0] not in outputs)
        return Dependencies(
            files=tuple(
                self._sent.get(path) or self._as_packed(self._disk.dependency(path, use, is_listed=is_listed))
                for path, (use, is_listed) in files
            ),
            places=tuple(sorted(found.places.values())),
            unchecked=dict(sorted(found.unchecked.items())[:20]),
        )

    def _as_packed(self, file: Dependency) -> Dependency:
        """A job runs an editable install as it was packed, whatever has been edited since."""
        packed = self._packed.editable.get(file.path)
        if packed is None or packed.means_the_same(file.fingerprint):
            return file
        return file._replace(fingerprint=packed._replace(signature=SENT))

    def _packages(self, reaches: Sequence[Reach]) -> tuple[Package, ...]:
        """A packed environment counts whole, and as it was packed."""
        sites = {package.site for package in self._packed.packages}
        imported = (package for reach in reaches for package in reach.packages if package.site not in sites)
        return tuple(sorted({*imported, *self._packed.packages}))

    def _with_the_rest(self, files: Dependencies, reaches: Sequence[Reach]) -> Dependencies:
        names = sorted({name for reach in reaches for name in reach.variables if logins.is_a_setting(name)})
        return replace(
            files,
            packages=self._packages(reaches),
            variables={name: logins.value_of(name, self._search.environment, self._folder) for name in names},
            programs=dict(sorted(pair for reach in reaches for pair in reach.programs.items())),
            declared=self._scope.options.depends,
            unchecked=files.unchecked | self._disk.unanswered,
        )

    @cached_property
    def _written(self) -> OwnOutput:
        return self._scope.written | self.described

    @cached_property
    def described(self) -> OwnOutput:
        shapes = []
        with suppress(InputError):
            for path in self._products_of_any():
                shapes += [_as_pattern(path), _as_pattern(path) + ".[0-9]*-[0-9]*"][
                    : 1 + path.endswith("err")
                ]
        return outputs.of_description(shapes)

    def _products_of_any(self) -> set[str]:
        finder = products.Products(replace(self._recipe, first_cluster=int(_A_NUMBER)))
        return {path for one in self._any_items for path in finder.all_of(*one)}

    @cached_property
    def _per_item(self) -> Patterns:
        """With `--depends 'in_$(n).txt'`, such a file counts for its own item alone, whoever mentions it."""
        names = [name for name, text in self._depends.items() if macros.references(text)]
        with suppress(InputError):
            jobs = [self._expansion.of(*one) for one in self._any_items] if names else []
            given = (
                patterns.within(self._folder, job[name]) for job in jobs for name in names if name in job
            )
            return Patterns(re.sub(f"{_A_NUMBER}|{_A_WORD}", "*", pattern) for pattern in given)
        return Patterns()

    @cached_property
    def _any_items(self) -> list[tuple[int, Row]]:
        """For each block, an item with stand-ins for its values."""
        rows = [row for _, row in self._examples]
        numbers = dict.fromkeys(("process", "procid", *NUMBERING), _A_NUMBER)

        def stand_in(name: str) -> str:
            return _A_NUMBER if all(row.params.get(name, "0")[:1].isdigit() for row in rows) else _A_WORD

        return [
            (
                index,
                replace(
                    row, params={name: stand_in(name) for name in row.params}, macros=row.macros | numbers
                ),
            )
            for index, row in {one[1].block: one for one in self._examples}.values()
        ]


def _as_pattern(path: str) -> str:
    return re.sub(rf"0*{_A_NUMBER}", "[0-9]*", patterns.escape(path)).replace(_A_WORD, "*")
