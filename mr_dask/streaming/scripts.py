"""The scripts that a command names, which travel with it although nobody asked for that.

The search reads text, and runs nothing: it starts from the command's words, and follows a
Python script to the modules that it imports, and any other to the scripts that it names. Comments
and messages are passed over: what they name, such as a file of passwords, must stay here.

A script keeps its path relative to the launch folder, so the command works in a task's folder as it
was typed.
"""

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

from mr_dask.config import MB
from mr_dask.errors import JobRefused

#: Scripts travel within the job, which every task loads.
MAX_SCRIPT_BYTES, MAX_TOTAL_BYTES = 16 * MB, 32 * MB
COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")

_ENDING = re.compile(r"\.(py|(ba|z|k)?sh|awk|sed|p[lm]|rb|r|php|m?js|lua|jl|jq|tcl|jar)$", re.I)
_INTERPRETER = re.compile(r"(python|pypy|(ba|da|z|k)?sh|[gm]?awk|sed|perl|ruby|Rscript|node)[\d.]*")
_PATH = re.compile(r"[\w./@+-]+")
_QUOTED = re.compile(r"""(?<=["'])[^"'\n\0]{1,255}(?=["'])""")
# A comment, a docstring, or a line that only prints a message.
_PROSE = re.compile(
    r"(?:^|[ \t])#.*"
    r"""|^[ \t]*[ru]?("{3}|'{3})(?s:.*?)\1"""
    r"""|^[ \t]*(?:echo|printf) (?!.*(?:[|;&`]|\$\()).*""",
    re.MULTILINE,
)
_IMPORT = re.compile(r"(?:\bfrom[ \t]+([\w.]+)[ \t]+)?\bimport[ \t]+(\([^()]*\)|[\w., \t*]+)")


@dataclass(frozen=True)
class Scripts:
    """`contents` has each script by its path from the launch `folder`.

    `absolute` has that path for each script that the command names by an absolute one.
    """

    folder: str = ""
    contents: Mapping[str, bytes] = field(default_factory=dict)
    absolute: Mapping[str, str] = field(default_factory=dict)

    def localized(self, words: Sequence[str]) -> list[str]:
        """The command for this worker. A script that it has too runs in place, among its files."""
        moved = {
            typed: os.path.join(".", path)
            for typed, path in self.absolute.items()
            if not _holds(typed, self.contents[path])
            or (typed == words[0] and not os.access(typed, os.X_OK))
        }
        return [
            moved.get(word) or _PATH.sub(lambda part: moved.get(part[0], part[0]), word)
            for word in words
        ]


def _holds(path: str, content: bytes) -> bool:
    try:
        return Path(path).read_bytes() == content
    except OSError:
        return False


def is_script(path: str | Path) -> bool:
    """Whether a file is code, by its ending or its first bytes, and small enough to travel."""
    head = _head(path)
    if head is None:
        return False
    is_compiled = head.startswith(COMPILED) and os.access(path, os.X_OK)
    return bool(_ENDING.search(str(path))) or head.startswith(b"#!") or is_compiled


def _head(path: str | Path) -> bytes | None:
    """The first bytes of a plain file that can be read and is within the limit."""
    if not os.path.isfile(path) or os.path.getsize(path) > MAX_SCRIPT_BYTES:
        return None
    try:
        with open(path, "rb") as file:
            return file.read(512)
    except OSError:
        return None


def is_environment(folder: str) -> bool:
    """Whether a folder is a virtual or conda environment."""
    return any(os.path.exists(os.path.join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


def _is_installed(path: str) -> bool:
    """Installed programs count on the files around them, and each worker has its own."""
    folder = os.path.dirname(path)
    on_path = folder in (*os.get_exec_path(), *os.defpath.split(os.pathsep))
    return (
        (on_path and folder != os.getcwd() and not _ENDING.search(path))
        or (os.path.basename(folder) == "bin" and is_environment(os.path.dirname(folder)))
        or not {"site-packages", "dist-packages"}.isdisjoint(PurePath(path).parts)
    )


def paths_in(text: str) -> set[str]:
    """Whatever in some code could be a relative path, or the end of one that it puts together.

    >>> sorted(paths_in("cat $DIR/a/b.txt"))
    ['DIR/a/b.txt', 'a/b.txt', 'b.txt', 'cat']
    """
    found = set()
    for word in {*_PATH.findall(text), *_QUOTED.findall(text)}:
        parts = word.split("/") if len(word) < 256 else []
        found |= {"/".join(parts[first:]) for first, part in enumerate(parts) if part}
    return found


class _Folder(NamedTuple):
    """A folder's `place` relative to the task's folder, and where its files lie on the client."""

    place: str
    source: str


class ScriptSearch:
    """Finds the `scripts` of some commands, and every word in them that `mentions` a path.

    `shipped` has the URL of each file that was shipped by request, by its name in the task.
    """

    def __init__(self, commands: Iterable[Sequence[str]], shipped: Mapping[str, str] = {}) -> None:
        self._launch, self._shipped = _Folder(".", os.getcwd()), shipped
        self._contents: dict[str, bytes] = {}
        self._absolute: dict[str, str] = {}
        self._seen: set[str] = set()
        self._bytes = 0
        #: Code still to be read: its text, its folder, where it imports from, and if it is Python.
        self._unread: list[tuple[str, _Folder, tuple[_Folder, ...], bool]] = []
        self.mentions: set[str] = set()
        for words in filter(None, commands):
            self._read_command(words)
        while self._unread:
            self._read_code(*self._unread.pop())
        self.scripts = Scripts(self._launch.source, self._contents, self._absolute)

    def _read_command(self, words: Sequence[str]) -> None:
        self.mentions.update(words)
        # What is run needs no ending and no #! line. But a data file called `sort` is not run.
        run = [words[0]] * (os.access(words[0], os.X_OK) or not shutil.which(words[0]))
        if _INTERPRETER.fullmatch(os.path.basename(words[0])):
            run += [word for word in words[1:] if not word.startswith("-")][:1]
        text = "\n".join(words)
        for word in dict.fromkeys([*words, *_PATH.findall(text)]):
            if not os.path.isabs(word):
                self._take(self._launch, word, is_run=word in run)
            elif not (_head(word) or b"").startswith(COMPILED):
                path = os.path.relpath(word)
                self._take(self._launch, path, is_run=word in run)
                if path in self._contents:
                    self._absolute[word] = path
        self._unread.append((re.sub(r"(?<!\S)-m\s+", "import ", text), self._launch, (), False))

    def _read_code(
        self, text: str, folder: _Folder, roots: tuple[_Folder, ...], is_python: bool
    ) -> None:
        text = _PROSE.sub("", text)
        paths, bases = paths_in(text), dict.fromkeys([folder, self._launch])
        self.mentions |= paths
        for base in () if is_python else bases:
            for path in sorted(paths):
                self._take(base, path)
        # As Python does, look for modules beside the main script and in what it adds to sys.path.
        added = _QUOTED.findall("\n".join(re.findall(r"sys\.path.*", text)))
        more = [_within(base, path) for base in bases for path in added if not os.path.isabs(path)]
        roots = (*(roots or [folder]), *(root for root in more if os.path.isdir(root.source)))
        for package, names in _IMPORT.findall(text):
            for name in re.findall(r"[\w.]+|\*", names):
                for root in dict.fromkeys([*roots, folder]):
                    self._take_module(root, f"{package}.{name}", roots)

    def _take_module(self, root: _Folder, name: str, roots: tuple[_Folder, ...]) -> None:
        """A module, or the whole package that it lies in."""
        for part in filter(None, name.split(".")):
            self._take(root, f"{part}.py", roots)
            root = _within(root, part)
            if os.path.isfile(os.path.join(root.source, "__init__.py")):
                if root.place not in self._seen:
                    self._seen.add(root.place)
                    for file in sorted(Path(root.source).rglob("*.py")):
                        self._take(root, str(file.relative_to(root.source)), roots)
                return

    def _take(
        self, folder: _Folder, path: str, roots: tuple[_Folder, ...] = (), is_run: bool = False
    ) -> None:
        """Ship and read a file, if it is a script of the user's."""
        place, source = _within(folder, path)
        top, _, rest = place.partition("/")
        if top in self._shipped:
            source = os.path.normpath(os.path.join(self._shipped[top], rest))
        if place in self._seen or (head := _head(source)) is None:
            return
        if not (is_script(source) or (is_run and b"\0" not in head)) or _is_installed(source):
            return
        self._seen.add(place)
        content = Path(source).read_bytes()
        if top not in self._shipped:
            self._contents[place], self._bytes = content, self._bytes + len(content)
        if self._bytes > MAX_TOTAL_BYTES:
            raise JobRefused(
                f"The commands use over {MAX_TOTAL_BYTES // MB} MB of your own scripts, with "
                f"{place}. Ship their folder with -files (files= in Python)."
            )
        if b"\0" not in head:
            own = _Folder(os.path.dirname(place) or ".", os.path.dirname(os.path.realpath(source)))
            is_python = source.endswith(".py") or bool(re.match(rb"#!.*python", head))
            self._unread.append((os.fsdecode(content).replace("\0", ""), own, roots, is_python))


def _within(folder: _Folder, path: str) -> _Folder:
    place, source = (os.path.normpath(os.path.join(base, path)) for base in folder)
    return _Folder(place, source)
