"""What a Python file imports and mentions, read from its syntax tree without running it."""

import ast
import os
import re
import shlex
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice, product
from typing import NamedTuple

from orchestrator.core.records import patterns
from orchestrator.core.records.mentions import END, START, UNKNOWN, VARIABLE, Access, Mention
from orchestrator.core.records.record import digest

_MOST_VALUES = 16  # of one expression
_DEEPEST_NAME = 8
_FORMAT_FIELD = re.compile(r"\{[^{}]*\}|%(\(\w+\))?[-+0-9.]*[sdifegr]")
# The names below are those of functions and methods, whatever module or object they belong to.
_JOINS = {"Path", "PurePath", "PosixPath", "join", "joinpath"}
_KEEPS_PATH = {
    "str",
    "fspath",
    "abspath",
    "realpath",
    "normpath",
    "resolve",
    "absolute",
    "expanduser",
    "as_posix",
}
_OPENS = {"open", "File", "TFile", "Open", "Dataset", "ZipFile", "memmap"}
_READS = re.compile(r"(safe_)?load\w*|read\w*|genfromtxt|fromfile|imread|listdir|scandir|iterdir|walk|i?glob")
_TESTS = {"exists", "isfile", "is_file", "isdir", "is_dir"}
_WRITES = re.compile(
    r"save\w*|write\w*|dump|to_?(csv|json|parquet|hdf|pickle|excel|feather|netcdf|file)|imwrite|imsave|recreate"
    r"|mkdir|makedirs|touch|unlink|remove|rmtree|\w*FileHandler|basicConfig|SummaryWriter"
)
_OUTPUT_FLAG = re.compile(r"(?<![a-z])out(put|file|dir|path|name)?(?![a-z])", re.IGNORECASE)
_COPIES = {"copy", "copy2", "copyfile", "copytree", "move", "replace", "rename"}
_RUNS = {"system", "popen", "run", "call", "check_call", "check_output", "Popen", "getoutput"}
_SAYS = {"print", "debug", "info", "warning", "warn", "error", "exception", "getLogger", "exit"}
_OF_TEXT = {"startswith", "endswith", "split", "strip", "rstrip", "lstrip", "getattr", "hasattr", "setattr"}
_NO_PATHS = ("help", "description", "metavar", "dest", "label", "title", "name", "action")


class Import(NamedTuple):
    module: str  # it may end in UNKNOWN, which stands for any module of the package
    level: int = 0  # how many dots lead it
    members: tuple[str, ...] = ()


@dataclass
class Outline:
    imports: list[Import] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    variables: set[str] = field(default_factory=set)


def parse(source: bytes | str) -> ast.Module | None:
    """Return None for a file that this Python cannot parse, as one for a newer or an older version."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def syntax(source: bytes) -> str:
    """Return a digest that comments and formatting leave as it is, or "" if there is none."""
    tree = parse(source)
    if tree is None:
        return ""
    first = source.partition(b"\n")[0] if source.startswith(b"#!") else b""  # it chooses the interpreter
    return digest(repr([first, *map(_essence, ast.walk(tree))]))


def _essence(node: ast.AST) -> object:
    """Empty fields are left out, since each version of Python adds some."""

    def shape(value: object) -> object:
        return (
            list(map(shape, value)) if isinstance(value, list) else isinstance(value, ast.AST) or repr(value)
        )

    fields = ((name, value) for name, value in ast.iter_fields(node) if name != "kind")
    return type(node).__name__, [(name, shape(value)) for name, value in fields if value not in (None, [])]


def outline(source: bytes | str, path: str, *, is_main: bool) -> Outline | None:
    if (tree := parse(source)) is None:
        return None
    reader = _Reader(tree, path, is_main)
    try:
        reader.visit(tree)
    except RecursionError:
        return None
    return reader.found


def imports_in_text(text: str) -> list[Import]:
    """This serves for a file that has no outline."""
    lines = re.findall(
        r"^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t(]+([\w., \t]+)", text, re.MULTILINE
    )
    found = []
    for dots, module, rest in lines:
        names = tuple(part.split()[0] for part in rest.split(",") if part.strip())
        found += [Import(module, len(dots), names)] if dots or module else list(map(Import, names))
    return found


def _name_of(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _is_main_test(node: ast.expr) -> bool:
    return isinstance(node, ast.Compare) and ast.unparse(node) == "__name__ == '__main__'"


def _variable_in(node: ast.AST) -> str | None:
    """Return the name in `os.environ["NAME"]`, `os.environ.get("NAME")` or `os.getenv("NAME")`."""
    match node:
        case (
            ast.Subscript(value=owner, slice=ast.Constant(value=str(name)), ctx=ast.Load())
            | ast.Compare(left=ast.Constant(value=str(name)), comparators=[owner])
        ):
            return name if _name_of(owner) == "environ" else None
        case ast.Call(
            func=ast.Attribute(attr="get" | "setdefault", value=owner),
            args=[ast.Constant(value=str(name)), *_],
        ):
            return name if _name_of(owner) == "environ" else None
        case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
            return name if _name_of(function) == "getenv" else None
    return None


class _Paths:
    """Works out the patterns of the paths that an expression can come to."""

    def __init__(self, tree: ast.Module, path: str) -> None:
        self._path = path
        self._known: dict[ast.AST, list[str]] = {}
        self._assigned: dict[str, list[ast.expr]] = defaultdict(list)
        self._is_open: set[str] = set()  # names that also get values which are not known
        targets = set()
        for node in ast.walk(tree):
            match node:
                case (
                    ast.Assign(targets=[ast.Name() as name], value=value)
                    | ast.AnnAssign(target=ast.Name() as name, value=ast.expr() as value)
                ):
                    self._assigned[name.id].append(value)
                    targets.add(name)
                case ast.Name(id=other, ctx=ast.Store()) | ast.arg(arg=other) if node not in targets:
                    self._is_open.add(other)

    def of(self, node: ast.expr, depth: int = 0) -> list[str]:
        if node not in self._known:
            self._known[node] = [UNKNOWN]  # a name may be assigned from itself
            self._known[node] = list(dict.fromkeys(self._of(node, depth)))[:_MOST_VALUES] or [UNKNOWN]
        return self._known[node]

    def _of(self, node: ast.expr, depth: int) -> list[str]:
        if name := _variable_in(node):
            defaults = self.of(node.args[1], depth) if isinstance(node, ast.Call) and node.args[1:] else []
            return [START + name + END, *defaults]
        match node:
            case ast.Constant(value=str(text)):
                return [text if "*" in text else patterns.escape(text)]
            case ast.Name(id="__file__"):
                return [patterns.escape(self._path)]
            case ast.Name(id=name) if depth < _DEEPEST_NAME:
                values = [one for value in self._assigned.get(name, ()) for one in self.of(value, depth + 1)]
                return values + [UNKNOWN] * (name in self._is_open)
            case ast.FormattedValue(value=value, format_spec=None):
                return self.of(value, depth)
            case ast.JoinedStr(values=parts):
                return self._joined(parts, "", depth)
            case ast.BinOp(left=left, op=ast.Add() | ast.Div() as sign, right=right):
                return self._joined([left, right], "/" * isinstance(sign, ast.Div), depth)
            case ast.BinOp(left=text, op=ast.Mod()) | ast.Call(func=ast.Attribute(attr="format", value=text)):
                return [_FORMAT_FIELD.sub(UNKNOWN, one) for one in self.of(text, depth)]
            case ast.IfExp(body=first, orelse=second) | ast.BoolOp(values=[first, second]):
                return self.of(first, depth) + self.of(second, depth)
            case ast.Attribute(attr="parent", value=value):
                return self._above(value, 1, depth)
            case ast.Subscript(
                value=ast.Attribute(attr="parents", value=value), slice=ast.Constant(value=int(steps))
            ):
                return self._above(value, min(steps, 20) + 1, depth)
            case ast.Call():
                return self._of_call(node, depth)
        return []

    def _of_call(self, node: ast.Call, depth: int) -> list[str]:
        name = _name_of(node.func)
        owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        if name in _JOINS and node.args and not (owner and isinstance(owner[0], ast.Constant)):
            return self._joined(owner * (name == "joinpath") + node.args, "/", depth)
        if name in _KEEPS_PATH and (node.args or owner):
            return self.of([*node.args, *owner][0], depth)
        if name == "dirname" and node.args:
            return self._above(node.args[0], 1, depth)
        if name == "with_suffix" and owner and node.args:
            pairs = product(self.of(owner[0], depth), self.of(node.args[0], depth))
            return [os.path.splitext(path)[0] + suffix for path, suffix in pairs]
        if name == "with_name" and owner and node.args:
            return [
                f"{above}/{last}"
                for above in self._above(owner[0], 1, depth)
                for last in self.of(node.args[0], depth)
            ]
        return {"getcwd": ["."], "cwd": ["."], "home": ["~"]}.get(name, [])

    def _above(self, node: ast.expr, steps: int, depth: int) -> list[str]:
        return [
            UNKNOWN if path == UNKNOWN else os.path.normpath(path + "/.." * steps)
            for path in self.of(node, depth)
        ]

    def _joined(self, parts: list[ast.expr], between: str, depth: int) -> list[str]:
        choices = islice(product(*(self.of(part, depth) for part in parts)), _MOST_VALUES)
        return [os.path.join(*choice) if between else "".join(choice) for choice in choices]


class _Reader(ast.NodeVisitor):
    def __init__(self, tree: ast.Module, path: str, is_main: bool) -> None:
        self.found = Outline()
        self._paths = _Paths(tree, path)
        self._is_main = is_main
        self._loaded = {
            node.id
            for node in ast.walk(tree)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
        }

    def visit(self, node: ast.AST) -> None:
        if isinstance(node, ast.expr):
            self._use(node, Access.ANY)
        else:
            super().visit(node)

    def visit_Import(self, node: ast.Import) -> None:
        self.found.imports += (Import(alias.name) for alias in node.names)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        self.found.imports.append(
            Import(node.module or "", node.level, tuple(alias.name for alias in node.names))
        )

    def visit_If(self, node: ast.If) -> None:
        is_skipped = not self._is_main and _is_main_test(node.test)
        for inner in node.orelse if is_skipped else ast.iter_child_nodes(node):
            self.visit(inner)

    def visit_Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Constant):  # a docstring mentions nothing
            self.visit(node.value)

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if node.value is None:
            return
        if not isinstance(target, ast.Name):
            self._use(node.value, Access.ANY)
        else:  # Only another module can use a name that this one does not show the uses of.
            self._use(node.value, None if self._is_main and target.id in self._loaded else Access.NAME)

    visit_AnnAssign = visit_Assign

    def _use(self, node: ast.expr, access: Access | None) -> None:
        """Note the paths that `node` comes to, and go on to whatever stands inside it."""
        if name := _variable_in(node):
            self.found.variables.add(name)
        known = [path for path in self._paths.of(node) if path.strip(UNKNOWN + "/")]
        if access:
            self.found.mentions += (Mention(path, access) for path in known if len(path) < 4096)
        if known:
            self._inside(node, None)
        elif isinstance(node, ast.Call):
            self._call(node)
        elif isinstance(node, ast.List | ast.Tuple | ast.Set):
            self._inside(node, access or Access.ANY)
        else:
            self._inside(node, None if isinstance(node, ast.Compare | ast.Attribute) else Access.ANY)

    def _inside(self, node: ast.expr, access: Access | None) -> None:
        keys = (
            node.keys
            if isinstance(node, ast.Dict)
            else [node.slice]
            if isinstance(node, ast.Subscript)
            else []
        )
        for inner in ast.iter_child_nodes(node):
            if isinstance(inner, ast.expr):
                self._use(inner, None if inner in keys else access)
            else:
                self.visit(inner)

    def _call(self, node: ast.Call) -> None:
        name = _name_of(node.func)
        owner = node.func.value if isinstance(node.func, ast.Attribute) else None
        if name in ("glob", "rglob") and owner and node.args:
            between = "/**/" if name == "rglob" else "/"
            pairs = product(self._paths.of(owner), self._paths.of(node.args[0]))
            self.found.mentions += (Mention(folder + between + rest, Access.READ) for folder, rest in pairs)
        if name in ("import_module", "__import__") and node.args:
            self.found.imports += (
                Import(text.lstrip("."), len(text) - len(text.lstrip(".")))
                for text in self._paths.of(node.args[0])
            )
        if name in _RUNS and node.args:
            self._run(node.args[0])
        access = self._access(node, name, owner)
        # The path is the object of `path.read_text()`, and the first argument of `np.load(path)`.
        is_of_path = owner is not None and self._paths.of(owner) != [UNKNOWN]
        self._use(owner or node.func, access if is_of_path and "glob" not in name else None)
        for at, argument in enumerate(node.args):
            if name in _COPIES:
                self._use(argument, Access.WRITE if at or is_of_path else Access.ANY)
            else:
                self._use(argument, None if is_of_path or (name == "get" and not at) else access)
        for keyword in node.keywords:
            self._use(keyword.value, None if keyword.arg in _NO_PATHS else access)

    def _access(self, node: ast.Call, name: str, owner: ast.expr | None) -> Access | None:
        if name in _OPENS:
            given = [*node.args, *(keyword.value for keyword in node.keywords if keyword.arg == "mode")]
            is_method = owner is not None and self._paths.of(owner) != [UNKNOWN]
            modes = [mode.lower() for one in given[not is_method :][:1] for mode in self._paths.of(one)]
            if any(re.search(f"[+{UNKNOWN}]|update", mode) for mode in modes):
                return Access.ANY
            return (
                Access.WRITE if any(re.match("[wax]|recreate|new", mode) for mode in modes) else Access.READ
            )
        if name in ("insert", "append", "extend") and owner and _name_of(owner) == "path":
            return Access.IMPORT_FROM
        if name == "add_argument" and any(_OUTPUT_FLAG.search(ast.unparse(flag)) for flag in node.args):
            return Access.WRITE
        if name in _SAYS or name in _OF_TEXT or name.endswith("Error"):
            return None
        if _READS.fullmatch(name):
            return Access.READ
        if _WRITES.fullmatch(name):
            return Access.WRITE
        return Access.ENTER if name == "chdir" else Access.NAME if name in _TESTS else Access.ANY

    def _run(self, command: ast.expr) -> None:
        def for_a_shell(pattern: str) -> str:
            return VARIABLE.sub(UNKNOWN, patterns.unescape(pattern))

        if isinstance(command, ast.List | ast.Tuple):
            words = (
                "python" if _name_of(word) == "executable" else self._paths.of(word)[0]
                for word in command.elts
            )
            lines = [shlex.join(map(for_a_shell, words))]
        else:
            lines = list(map(for_a_shell, self._paths.of(command)))
        self.found.mentions += (Mention(line, Access.RUN) for line in lines if line != UNKNOWN)
