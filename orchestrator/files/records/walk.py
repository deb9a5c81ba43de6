"""Follow a command line into the scripts that it runs, and those into what they run, source and mention."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from orchestrator.core.records import mentions, patterns, python_source, shell_source
from orchestrator.core.records.mentions import (
    CODE_SUFFIXES,
    LISTING_SUFFIXES,
    UNKNOWN,
    VARIABLE,
    Access,
    Mention,
    suffix_of,
)
from orchestrator.core.records.python_source import Import, Outline
from orchestrator.core.records.shell_source import ALTERED, HERE, OR_ELSE, SimpleCommand
from orchestrator.core.units import KIB
from orchestrator.files.records import imports, old_outlines
from orchestrator.files.records.disk import PARSED_BYTES, SHELLS, Disk, as_text, language_of
from orchestrator.files.records.imports import Importer, Sites
from orchestrator.files.records.logins import DEFAULT_PATH, which
from orchestrator.files.records.reach import Reach, Surroundings, is_of_the_system

_SEARCH_PATHS = ("PATH", "PYTHONPATH")
_MOST_CODE_FILES = 2000
_SETTINGS_BYTES = 32 * KIB
_LISTING_BYTES = 256 * KIB
_PATH_LIKE = re.compile(rb"\w\.[A-Za-z]{2,}|\w/\w")
_DEEPEST = 30
_MOST_CHOICES = 8

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=(.*)", re.DOTALL)
_PYTHON = re.compile(r"(python|pypy|ipython)[\d.]*")
_OPTION_WITH_VALUE = re.compile(r"(-{0,2}[\w.-]+)=(.*)", re.DOTALL)
_OUTPUT_OPTION = re.compile(r"-o|-{0,2}(out|log|save|dest|result)[\w.-]*", re.IGNORECASE)
_INPUT_OPTION = re.compile(r"-i|-{0,2}(in|in[-_]?(put|file)\w*|conf(ig)?([-_]?file)?|cfg)", re.IGNORECASE)
_SEVERAL_IN_ONE = re.compile(r"""[\s,:;()"'+]""")
_KEYWORDS = ("if", "then", "else", "elif", "do", "while", "until", "!", "{", "}", "fi", "done", "esac")
_DECLARES = ("export", "declare", "local", "readonly", "typeset")
_TOUCH_NO_FILE = ("echo", "printf", "exit", "return", "set", "case", "shift", "sleep", "unset", "ls", "chmod")
_WRITE = ("mkdir", "rm", "rmdir", "touch", "tee")
_COPY = ("cp", "mv", "ln", "rsync", "install")
_RUN_ANOTHER = (
    *("env", "exec", "time", "nice", "nohup", "timeout", "stdbuf", "command", "xargs", "taskset", "numactl"),
    *("mpirun", "mpiexec", "apptainer", "singularity", "conda", "mamba", "micromamba", "uv", "pixi"),
)


@dataclass
class SharedWalks:
    """What the walks for the items of one recipe have in common."""

    disk: Disk
    environment: Mapping[str, str]  # what the jobs get of the submitter's
    sites: Sites
    # A program is walked once, however many items run it.
    programs: dict[object, Reach] = field(default_factory=dict)


class Walk:
    def __init__(self, search: SharedWalks, *, is_of_an_item: bool = False) -> None:
        self.reach = Reach()
        # An item's walk leaves the programs that it runs to walks of their own.
        self.programs: list[Reach] = []
        self._search = search
        self._disk = search.disk
        self._is_of_an_item = is_of_an_item
        self._seen: set[object] = set()
        self._depth = 0

    def line(self, text: str, around: Surroundings) -> None:
        self._script(shell_source.commands_in(text), around, None)

    def _script(self, commands: Iterable[SimpleCommand], around: Surroundings, folder: str | None) -> None:
        self._depth += 1
        for command in commands if self._depth < _DEEPEST else ():
            used = {found for word in (*command.words, *command.reads) for found in VARIABLE.findall(word)}
            name = min(used & around.choices.keys(), default="")
            for value in around.choices.get(name, [""]):
                around.variables |= {name: value} if name else {}
                self._command(command, around, folder)
        self._depth -= 1

    def _command(self, command: SimpleCommand, around: Surroundings, folder: str | None) -> None:
        def filled(words: Iterable[str]) -> list[str]:
            return [self._filled(word, around, folder) for word in words]

        self._mention_all(filled(command.reads), Access.READ, around)
        self._mention_all(filled(command.writes), Access.WRITE, around)
        words = filled(command.words)
        while words and words[0] in _KEYWORDS:
            del words[0]
        is_lasting = bool(words) and words[0] in _DECLARES
        words = [word for word in words[1:] if _ASSIGNMENT.fullmatch(word)] if is_lasting else words
        assigned = self._take_assignments(words, around)
        if words and " " in words[0] and not self._files(words[0], around):  # as after CMD="python fit.py"
            words[:1] = words[0].split()
        if not words:
            around.variables |= assigned
            around.choices = {name: its for name, its in around.choices.items() if name not in assigned}
        elif not self._built_in(words, around):
            self.run(words, around.for_a_child(assigned), command.documents)

    def _take_assignments(self, words: list[str], around: Surroundings) -> dict[str, str]:
        assigned = {}
        while words and (found := _ASSIGNMENT.fullmatch(words[0])):
            assigned[found[1]] = found[2]
            del words[0]
            self.variable(found[1], found[2], around)
        return assigned

    def variable(self, name: str, value: str, around: Surroundings) -> None:
        """A folder in a variable such as TMPDIR or LD_LIBRARY_PATH is scratch or software."""
        if not re.search("PATH|HOME|PREFIX|ROOT|TMP|CACHE", name) or self._files(value, around):
            self.mention(value, Access.NAME, around)

    def _built_in(self, words: list[str], around: Surroundings) -> bool:
        """Handle the commands whose meaning is known. Return False for any other."""
        name, *rest = words
        paths = [word for word in rest if not word.startswith("-")]
        if name in ("cd", "pushd"):
            self._enter(paths[:1], around)
        elif paths[:1] == ["activate"] and name in ("conda", "mamba", "micromamba", "source"):
            self._activate("".join(paths[1:2]), around)
        elif name in ("source", ".") and paths:
            self._source(paths[0], around)
            self._mention_all(paths[1:], Access.ANY, around)
        elif name in ("for", "read"):
            around.variables |= dict.fromkeys(paths[:1] if name == "for" else paths, UNKNOWN)
            if name == "for" and paths[2:] and len(paths[2:]) <= _MOST_CHOICES:
                around.choices = around.choices | {paths[0]: paths[2:]}
            else:
                around.choices = {one: its for one, its in around.choices.items() if one not in paths}
            self._mention_all(paths[2:] * (name == "for"), Access.ANY, around)
        elif name in ("[", "[[", "[[]", "test"):
            self._mention_all(paths, Access.NAME, around)
        elif name in _WRITE or name in _COPY:
            sources = paths[:-1] if name in _COPY else []
            self._mention_all(sources, Access.ANY, around)
            self._mention_all(paths[len(sources) :], Access.WRITE, around)
        else:
            return name in _TOUCH_NO_FILE
        return True

    def run(self, words: Sequence[str], around: Surroundings, documents: Sequence[str] = ()) -> None:
        """`words` are patterns. A program or a script is noticed wherever it stands among them."""
        left = list(words)
        may_be_program = True
        language = previous = ""  # the language is that of an interpreter whose script is still to come
        is_wrapped = False
        while left:
            word = left.pop(0)
            name = os.path.basename(word)
            if language and (source := self._given_inline(language, word, left)):
                self._inline(language, *source, around)
                language = ""
            elif language and not word.startswith("-") and previous not in ("-W", "-X", "-o"):
                for path in self._files(word, around):
                    self._follow(path, around, language)
                self.mention(word, Access.READ, around)
                language = ""
            elif _PYTHON.fullmatch(name) or name in SHELLS:
                language = "shell" if name in SHELLS else "python"
                program = self._program(word, around)
                around.python = program if language == "python" else around.python
                may_be_program = False
            elif may_be_program and name == "make":
                for path in self._files("Makefile", around) or self._files("makefile", around):
                    self._follow(path, around, "shell")  # its recipes are shell, and the rest mere words
                may_be_program = False
            elif may_be_program and previous and _ASSIGNMENT.fullmatch(word):
                around.variables |= self._take_assignments([word], around)
            elif may_be_program and name in _RUN_ANOTHER:
                is_wrapped = True
            elif may_be_program and (self._program(word, around) or not is_wrapped):
                may_be_program = False
            else:
                self.argument(word, around, previous)
            previous = word
        for text in documents:
            if language:
                self._inline(language, "c", text, around)
            else:
                self._mention_each(mentions.in_text(text, ""), around, None)

    @staticmethod
    def _given_inline(language: str, word: str, left: list[str]) -> tuple[str, str] | None:
        """Return the option, `c` or `m`, and its value."""
        found = re.fullmatch(
            r"-[A-Za-z]*?([cm])(.*)" if language == "python" else r"-[a-z]*(c)[a-z]*()", word, re.DOTALL
        )
        return (
            (found[1], patterns.unescape(found[2] or left.pop(0))) if found and (found[2] or left) else None
        )

    def _inline(self, language: str, option: str, text: str, around: Surroundings) -> None:
        if language == "shell":
            self.line(text, around.for_a_child())
        elif option == "m":
            self.program(("module", text), around, lambda walk, its: walk._python(_running(text), None, its))
        else:
            self._python(
                _outline(text.replace(UNKNOWN, "_").encode(errors="replace"), "", True), None, around
            )

    def argument(self, word: str, around: Surroundings, previous: str = "") -> None:
        if found := _OPTION_WITH_VALUE.fullmatch(word):
            self.mention(word, Access.ANY, around)
            previous, word = found[1], found[2]
        access = Access.ANY
        if previous.startswith("-") or found:
            is_output = _OUTPUT_OPTION.fullmatch(previous)
            access = (
                Access.WRITE if is_output else Access.READ if _INPUT_OPTION.fullmatch(previous) else access
            )
        if access is Access.WRITE and self._files(word, around):  # the option's name may mislead
            self.mention(word, Access.ANY, around)
        elif access is Access.ANY and word in (".", "./") and self._is_of_an_item:
            access = Access.READ
        self.mention(word.removeprefix("@"), access, around, may_appear=bool(suffix_of(word)[1:2].isalpha()))
        # It may be a list with commas, or a line of another language.
        if _SEVERAL_IN_ONE.search(word) and not self._files(word, around):
            self._mention_each(mentions.in_text(patterns.unescape(word).replace("+", " "), ""), around, None)

    def _program(self, word: str, around: Surroundings) -> str | None:
        if "/" in word:
            path = next(iter(self._files(word, around)), None)
        else:
            path = which(self._disk, word, self._search_path("PATH", around), around.folders[0])
            is_telling = path and (_PYTHON.fullmatch(word) or not is_of_the_system(path))
            if path and is_telling and "PATH" not in around.variables:
                self.reach.programs[word] = path
            # A job that was sent its program finds it where it starts.
            path = path or next((one for one in self._files(word, around) if os.access(one, os.X_OK)), None)
        if path:
            self._follow(path, around, "")
        return path

    def _search_path(self, name: str, around: Surroundings) -> str:
        inherited = self._search.environment.get(name, DEFAULT_PATH * (name == "PATH"))
        return patterns.unescape(around.variables[name]) if name in around.variables else inherited

    def _enter(self, words: Iterable[str], around: Surroundings) -> None:
        """Earlier folders still count, since the change may have been made in a subshell or a branch."""
        for path in (
            patterns.unescape(one) for word in words for one in self._absolute(word, around.folders)
        ):
            # After `cd runs/$1`, a name stands for the files that it has in all of those folders.
            if self._disk.is_folder(os.path.dirname(path.partition(UNKNOWN)[0]) if UNKNOWN in path else path):
                around.folders = tuple(dict.fromkeys([path, *around.folders]))[:4]
                return

    def _activate(self, name: str, around: Surroundings) -> None:
        if prefix := imports.conda_prefix(self._disk, patterns.unescape(name), around.folders[0]):
            around.variables["PATH"] = patterns.escape(f"{prefix}/bin:{self._search_path('PATH', around)}")

    def _source(self, word: str, around: Surroundings) -> None:
        self.mention(word, Access.READ, around, follows=False)
        for path in self._files(word, around)[:1]:
            if path.endswith("/bin/activate"):
                self._activate(patterns.escape(path.removesuffix("/bin/activate")), around)
            elif self._enters(path, "source"):
                with suppress(OSError):
                    self._script(self._disk.read(path, _commands), around, os.path.dirname(path))

    def _filled(self, word: str, around: Surroundings, folder: str | None) -> str:
        def value(found: re.Match[str]) -> str:
            name, _, default = found[1].removeprefix(ALTERED).partition(OR_ELSE)
            if name in (HERE, "PWD"):
                return patterns.escape(folder if folder and name == HERE else around.folders[0])
            if name.isdecimal():
                self.mention(default, Access.NAME, around)
                return UNKNOWN
            if name in around.variables:
                text = around.variables[name]
            else:
                self.reach.variables.add(name)
                text = patterns.escape(self._search_path(name, around))
            return UNKNOWN if found[1].startswith(ALTERED) else text or default or UNKNOWN

        filled = VARIABLE.sub(value, word)
        return filled if len(filled) < 8192 else UNKNOWN  # a script can double a variable in each line

    def _absolute(self, pattern: str, folders: Iterable[str]) -> list[str]:
        if pattern.startswith("~/"):
            pattern = patterns.escape(os.path.expanduser("~")) + pattern[1:]
        # Whatever folder that is, the name may well be found in one of those that are known.
        pattern = re.sub(f"^({UNKNOWN}+/)+", "", pattern)
        if UNKNOWN in pattern or not patterns.is_literal(pattern):
            letters = re.findall("[A-Za-z]", patterns.literal_part(pattern))
            is_a_path = "/" in pattern or re.search(r"\.[A-Za-z]", pattern) or len(letters) > 2
            if not (letters and is_a_path) or re.search(r"\s", pattern.rpartition("/")[2]):
                return []
        starts_anywhere = re.match(rf"/+[^/]*[*?[{UNKNOWN}]", pattern)  # as a regular expression may
        if not pattern or starts_anywhere or "://" in pattern or "\n" in pattern:
            return []
        return list(dict.fromkeys(patterns.within(folder, pattern) for folder in folders))

    def _files(self, word: str, around: Surroundings) -> list[str]:
        paths = map(patterns.unescape, self._absolute(word, around.folders))
        return list(filter(self._disk.is_file, paths))

    def _mention_all(self, words: Iterable[str], access: Access, around: Surroundings) -> None:
        for word in words:
            self.mention(word, access, around)

    def mention(
        self,
        pattern: str,
        access: Access,
        around: Surroundings,
        beside: str | None = None,
        *,
        may_appear: bool = False,
        follows: bool = True,
    ) -> None:
        """A relative path is looked for where the job may be, and `beside` the file that mentions it."""
        for at, one in enumerate(self._absolute(pattern, [*around.folders, *filter(None, [beside])])):
            is_a_mere_word = access is not Access.READ and UNKNOWN not in pattern and not suffix_of(pattern)
            if is_of_the_system(one) or (is_a_mere_word and UNKNOWN in one):
                continue
            self.reach.mentions[one].add(access)
            if at == 0 and (may_appear or access is Access.READ):
                self.reach.may_appear.add(one)
            if follows and access is not Access.WRITE:
                self.follow_if_telling(patterns.unescape(one), around)

    def _mention_each(self, found: Iterable[Mention], around: Surroundings, beside: str | None) -> None:
        for pattern, access in found:
            self.mention(pattern, access, around, beside)

    def follow_if_telling(self, path: str, around: Surroundings) -> None:
        """Code leads on, and so does a small file of settings or of names."""
        suffix = suffix_of(path)
        if (suffix in CODE_SUFFIXES or suffix in LISTING_SUFFIXES or not suffix) and self._disk.is_file(path):
            if suffix in CODE_SUFFIXES or (not suffix and os.access(path, os.X_OK)):
                self._follow(path, around, "")
            elif path not in self._seen and self._depth < _DEEPEST and self._may_name_files(path):
                self._seen.add(path)
                self._depth += 1
                with suppress(OSError):
                    self._mention_each(self._disk.read(path, _mentions), around, os.path.dirname(path))
                self._depth -= 1

    def _may_name_files(self, path: str) -> bool:
        """A larger file is data, unless it starts like a list of files."""
        with suppress(OSError):
            size = self._size(path)
            return size <= _SETTINGS_BYTES or (
                size <= _LISTING_BYTES and _PATH_LIKE.search(self._disk.head(path)) is not None
            )
        return False

    def _size(self, path: str) -> int:
        status = self._disk.status(path)
        return status.st_size if status else 0

    def program(
        self, key: object, around: Surroundings, walk: Callable[["Walk", Surroundings], None]
    ) -> None:
        """Walk a program, or find that it has been walked.

        Values that the item's own command has set count as unknown, so that all items share the walk.
        """
        if not self._is_of_an_item:
            walk(self, around.for_a_child())
            return
        variables = {
            name: text if name in _SEARCH_PATHS else UNKNOWN for name, text in around.variables.items()
        }
        key = (key, around.folders, around.python, *variables.items())
        if key not in self._search.programs:
            other = Walk(self._search)
            walk(other, Surroundings(folders=around.folders, variables=variables, python=around.python))
            self._search.programs[key] = other.reach
        self.programs.append(self._search.programs[key])

    def _follow(self, path: str, around: Surroundings, language: str) -> None:
        self.program((path, language), around, lambda walk, its: walk._read(path, its, language))

    def _enters(self, path: str, how: object) -> bool:
        """Note a file of code, and return whether to read it."""
        if (path, how) in self._seen or imports.is_installed(path):
            return False
        self._seen.add((path, how))
        if len(self.reach.code) >= _MOST_CODE_FILES:
            self.reach.unchecked[min(self.reach.code)] = (
                f"leads to more than {_MOST_CODE_FILES:,} files of code"
            )
            return False
        self.reach.code.add(path)
        return self._depth < _DEEPEST

    def _read(self, path: str, around: Surroundings, language: str) -> None:
        if not self._enters(path, around.folders[0]):
            return
        self._depth += 1
        folder = os.path.dirname(path)
        with suppress(OSError):  # its fingerprint says that it cannot be reached
            head = self._disk.head(path)
            own = language_of(path, head)
            language = language if language and own == "text" else own
            is_small = self._size(path) <= (8 * PARSED_BYTES if language == "binary" else PARSED_BYTES)
            if is_small and language == "python":
                around.python = around.python or self._interpreter(head, around)
                self._python(self._disk.read(path, _outline, True), path, around)
            elif is_small and language == "shell":
                self._script(self._disk.read(path, _commands), around, folder)
            elif is_small and not _PYTHON.fullmatch(os.path.basename(path)):
                self._mention_each(self._disk.read(path, _mentions), around, folder)
            elif language != "binary":
                self.reach.unchecked[path] = "is too large to be searched for the files that it uses"
        self._depth -= 1

    def _interpreter(self, head: bytes, around: Surroundings) -> str | None:
        words = as_text(head).partition("\n")[0][2:].split() if head.startswith(b"#!") else []
        word = next((word for word in words if _PYTHON.fullmatch(os.path.basename(word))), "python3")
        return self._program(patterns.escape(word), around)

    def function(self, pickle: str, around: Surroundings) -> None:
        """A mapped function has an outline in place of a script, which is itself no dependency."""
        with suppress(OSError):
            if self._disk.is_file(f"{pickle}.py"):
                self._python(self._disk.read(f"{pickle}.py", _outline, True), None, around)
            else:
                self._python(self._disk.read(pickle, old_outlines.of_pickle), None, around)

    def _python(self, first: Outline, script: str | None, around: Surroundings) -> None:
        inherited = self._search_path("PYTHONPATH", around)
        importer = Importer(self._search.sites, around.python, script, around.folders, inherited)
        waiting = [(first, script)]
        while waiting:
            outline, path = waiting.pop()
            self._outline(outline, path and os.path.dirname(path), around, importer)
            for module in (one for wanted in outline.imports for one in importer.files_of(wanted, path)):
                if self._enters(module, "import") and module.endswith(".py"):
                    is_main = any(module.removesuffix(".py").endswith(end) for end in _main_ends(first))
                    with suppress(OSError):
                        waiting.append((self._disk.read(module, _outline, is_main), module))
        self.reach.packages |= importer.packages
        if importer.has_used_pythonpath and "PYTHONPATH" not in around.variables and script:
            self.reach.variables.add("PYTHONPATH")

    def _outline(
        self, outline: Outline, folder: str | None, around: Surroundings, importer: Importer
    ) -> None:
        self.reach.variables |= outline.variables - around.variables.keys()
        for raw, access in outline.mentions:
            pattern = self._filled(raw, around, folder)
            if access is Access.RUN:
                self.line(pattern, around.for_a_child())
            elif access is Access.ENTER:
                self._enter([pattern], around)
            elif access is Access.IMPORT_FROM:
                importer.add_roots(map(patterns.unescape, self._absolute(pattern, around.folders)))
            else:
                self.mention(pattern, access, around, folder)


def _running(module: str) -> Outline:
    """`python -m` runs a module, or a package's `__main__`."""
    return Outline(imports=[Import(module, 0, ("__main__",))])


def _main_ends(first: Outline) -> list[str]:
    runs = [one.module.replace(".", "/") for one in first.imports if one.members == ("__main__",)]
    return [f"/{module}{end}" for module in runs for end in ("", "/__main__")]


def _outline(content: bytes, path: str, is_main: bool) -> Outline:
    return python_source.outline(content, path, is_main=is_main) or Outline(
        python_source.imports_in_text(as_text(content)), mentions.in_text(as_text(content), ".py")
    )


def _commands(content: bytes, _path: str) -> list[SimpleCommand]:
    return shell_source.commands_in(as_text(content))


def _mentions(content: bytes, path: str) -> list[Mention]:
    return (
        mentions.in_binary(content)
        if b"\0" in content[:512]
        else mentions.in_text(as_text(content), suffix_of(path))
    )
