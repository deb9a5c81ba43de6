"""Split a shell script into simple commands. Every branch counts, since any may be taken."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

from orchestrator.core.records import patterns
from orchestrator.core.records.mentions import END, START, UNKNOWN
from orchestrator.core.records.record import digest

HERE = "0/"  # the name of a variable that stands for the script's own folder
ALTERED = "?"  # leads the name of a variable whose value is altered on its way into the word
OR_ELSE = ":-"  # parts a variable's name from its default

_BLANKS = re.compile(r"(?:[ \t\r]|\\\n)+")
_COMMENT = re.compile(r"#.*")
_REDIRECTION = re.compile(r"\d*(<<<|<<-?|&>>?|>>|>&|<&|>\||[<>])(?!\()")
_PLAIN = re.compile(r"""[^\s;&|()<>'"\\$`]+""")
_IN_QUOTES = re.compile(r'[^"\\$`]+')
_EXPANSION = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([^{}]*(?:\{[^{}]*\}[^{}]*)*)\}|[\d@*#?$!-])")
_IN_BRACES = re.compile(r"([A-Za-z_]\w*|\d+)(?:(:?[-=])(.*)|(:?\?.*)|(.*))", re.DOTALL)
_OF_A_PATH = re.compile(r"(\$\(|`)\s*(\w+=\S* +)?(dirname|cd|realpath|readlink|pushd)\b")
_SUM = re.compile(r"\(\(((?:[^()\n]|\([^()\n]*\))*)\)\)")
_OWN_FOLDER = re.compile(r"dirname\b.{0,200}(\$\{?0|BASH_SOURCE)|\{(0|BASH_SOURCE\S{0,5})%/", re.DOTALL)


@dataclass
class SimpleCommand:
    """Words are patterns, as a mention's are. Only a wildcard outside quotes stays one."""

    words: list[str] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    documents: list[str] = field(default_factory=list)  # the texts of its here-documents


def commands_in(text: str) -> list[SimpleCommand]:
    return _Parser(text).commands


def syntax(text: str) -> str:
    """Return a digest that comments and empty lines leave as it is."""
    pieces = []
    position = 0
    for start, stop in _Parser(text).ignored:
        pieces.append(text[position:start])
        position = stop
    return digest("".join([*pieces, text[position:]]))


class _Parser:
    def __init__(self, text: str) -> None:
        self.commands: list[SimpleCommand] = []
        self.ignored: list[tuple[int, int]] = []
        self._text = text
        self._at = 0
        # These here-documents start after the line. Each has the word that ends it.
        self._documents: list[tuple[str, SimpleCommand]] = []
        with suppress(RecursionError):
            self._commands_until("")

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _commands_until(self, closing: str) -> None:
        command = SimpleCommand()
        depth = 0
        while self._at < len(self._text):
            start = self._at
            self._take(_BLANKS)
            sign = self._text[self._at : self._at + 1]
            if sign in ("#", "\n") and not self._text.startswith("#!", start):
                self._take(_COMMENT)
                is_whole_line = not command.words and self._text[start - 1 : start] in ("", "\n")
                self.ignored.append((start, self._at + is_whole_line))
            elif sign == "#":
                self._take(_COMMENT)
            elif not command.words[1:] and self._take(_SUM):  # its `<<` starts no here-document
                continue
            elif redirection := self._take(_REDIRECTION):
                self._redirect(command, redirection[1])
                continue
            elif sign not in ";&|()<>" and sign != closing:
                command.words.append(self._word(closing))
                continue
            sign = self._text[self._at : self._at + 1]
            self._at += 1
            if sign == ")" and not depth and closing != ")":  # it ends a label of `case`
                command = SimpleCommand()
            self._finish(command)
            command = SimpleCommand()
            if sign == "\n":
                self._read_documents()
            elif sign == closing and not depth:
                return
            depth = max(0, depth + (sign == "(") - (sign == ")"))
        self._finish(command)

    def _finish(self, command: SimpleCommand) -> None:
        if command.words or command.reads or command.writes:
            self.commands.append(command)

    def _redirect(self, command: SimpleCommand, sign: str) -> None:
        self._take(_BLANKS)
        target = self._word("")
        if sign in ("<<", "<<-"):
            self._documents.append((patterns.unescape(target), command))
        elif sign == "<":
            command.reads.append(target)
        elif sign != "<<<" and not sign.endswith("&"):
            command.writes.append(target)

    def _read_documents(self) -> None:
        for last_line, command in self._documents:
            end = re.compile(rf"^\t*{re.escape(last_line)}\r?$", re.MULTILINE).search(self._text, self._at)
            command.documents.append(self._text[self._at : end.start() if end else None])
            self._at = end.end() if end else len(self._text)
        self._documents = []

    def _word(self, closing: str) -> str:
        parts = []
        is_quoted = False
        start = self._at
        while sign := self._text[self._at : self._at + 1]:
            if plain := self._take(_IN_QUOTES if is_quoted else _PLAIN):
                parts.append(patterns.escape(plain[0]) if is_quoted else plain[0])
            elif sign == '"':
                is_quoted = not is_quoted
                self._at += 1
            elif sign == "'":
                end = self._text.find("'", self._at + 1) % (len(self._text) + 1)
                parts.append(patterns.escape(self._text[self._at + 1 : end]))
                self._at = end + 1
            elif sign == "\\":
                parts.append(patterns.escape(self._text[self._at + 1 : self._at + 2].strip("\n")))
                self._at += 2
            elif sign in "$`" and sign != closing:
                parts.append(self._expansion())
            else:
                self._at += (
                    self._at == start and sign not in "\n;&|()<>"
                )  # a blank that the shell does not know
                break
        return "".join(parts)

    def _expansion(self) -> str:
        start = self._at
        if found := self._take(_EXPANSION):
            if _OWN_FOLDER.search(found[0]):
                return START + HERE + END
            parts = _IN_BRACES.fullmatch(found[1] or found[2] or "")
            if parts is None:
                return UNKNOWN
            if parts[5]:
                return START + ALTERED + parts[1] + END
            default = re.sub(r"\$\{?\w+\}?", UNKNOWN, parts[3] or "").strip("\"'")
            return START + parts[1] + (OR_ELSE + default if default else "") + END
        if not self._text.startswith(("$(", "`"), start):
            self._at += 1
            return "$"
        known, documents = len(self.commands), self._documents[:]
        self._at += 1 if self._text[start] == "`" else 2
        self._commands_until("`" if self._text[start] == "`" else ")")
        source = self._text[start : self._at]
        if source.startswith("$((") or (_OF_A_PATH.match(source) and _OWN_FOLDER.search(source)):
            del self.commands[known:]
            self._documents = documents
            return UNKNOWN if source.startswith("$((") else START + HERE + END + "/.." * source.count("/..")
        return START + "PWD" + END if source.strip("$()`") == "pwd" else UNKNOWN
