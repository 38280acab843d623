"""What a job can say about its tables, and the flags that say it."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from mr_dask.formats.quoting import check_separator

#: In the order in which they win a tie.
SEPARATORS = {
    "\t": "tab",
    ";": "semicolon",
    "，": "full-width-comma",
    ",": "comma",
    " ": "space",
}
_DECIMALS = {"point": ".", "comma": ","}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The first key word and the first value word name the columns in messages and flags.

    `vague_words` are value words that have another meaning too, as a grade may be a year of school.
    A column is a title, or a number from 1. What is None is found out for each file.
    """

    key_words: Sequence[str] = ("name",)
    value_words: Sequence[str] = ("value",)
    vague_words: Sequence[str] = ()
    key_column: int | str | None = None
    value_columns: Sequence[int | str] | None = None
    header: bool | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None

    def __post_init__(self) -> None:
        check_separator(self.separator)
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal is '.' or ',', not {self.decimal!r}")
        for name in ("key_words", "value_words", "value_columns"):
            if (given := getattr(self, name)) is not None and (isinstance(given, str) or not given):
                raise TypeError(f"{name} is a list of one or more, not {given!r}")
        if not set(self.vague_words) <= set(self.value_words):
            raise ValueError(f"vague_words is a list of some value_words, not {self.vague_words!r}")

    @property
    def key(self) -> str:
        return self.key_words[0]

    @property
    def value(self) -> str:
        return self.value_words[0]

    @property
    def key_flag(self) -> str:
        return f"--{self.key}-column"

    @property
    def value_flag(self) -> str:
        return f"--{self.value}-columns"

    def add_flags(self, parser: argparse.ArgumentParser) -> None:
        """Add the flags that messages name. This is the `options` of `job.main`."""
        add = parser.add_argument_group("tables (by default, found out for each file)").add_argument
        add("--header", action=argparse.BooleanOptionalAction, help="whether files have a header")
        add(self.key_flag, dest="key_column", metavar="COLUMN", help="a title, or a number from 1")
        add(
            self.value_flag,
            dest="value_columns",
            type=lambda text: text.replace("，", ",").split(","),
            metavar="A,B",
            help="one or more titles or numbers",
        )
        names = ", ".join(SEPARATORS.values())
        add("--separator", type=separator, metavar="NAME", help=f"{names}, or any character")
        add("--decimal", choices=_DECIMALS, help="the decimal mark, which settles 1,234")

    def with_flags(self, args: argparse.Namespace) -> Self:
        """A copy that follows the flags that were given."""
        names = ("header", "key_column", "value_columns", "separator")
        given = {name: getattr(args, name) for name in names}
        given["decimal"] = _DECIMALS.get(args.decimal)
        return replace(self, **{name: it for name, it in given.items() if it is not None})


def separator(name: str) -> str:
    character = next((c for c, known in SEPARATORS.items() if known == name), name)
    check_separator(character)
    return character
