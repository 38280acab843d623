"""What the titles in a header say."""

import re
import unicodedata
from collections.abc import Sequence

# A column with such a title holds numbers that nobody adds up.
_LABELS = ("id", "no", "nr", "number", "学号", "序号", "编号", "考号")


def folded(title: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", title).casefold().split())


def _words(title: str) -> list[str]:
    """The words of a title, without what stands in brackets, such as a unit."""
    text = re.sub(r"[(\[].{0,40}?[)\]]", " ", folded(re.sub("(?<=[a-z])(?=[A-Z])", " ", title)))
    # Chinese titles are often spaced out to the width of their column.
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[一-鿿]) (?=[一-鿿])", "", text))


def _is(word: str, known: Sequence[str]) -> bool:
    return any(word in (folded(it), folded(it) + "s") for it in known)


def says(title: str, known: Sequence[str]) -> bool:
    """Whether a title is made of these words alone.

    >>> [says(title, ["name", "student"]) for title in ("NAME", "student_name", "Course name")]
    [True, True, False]
    """
    words = _words(title)
    return bool(words) and (_is(" ".join(words), known) or all(_is(w, known) for w in words))


def mentions(title: str, known: Sequence[str]) -> bool:
    """Whether one of these words is in a title.

    >>> [mentions(title, ["mark", "成绩"]) for title in ("Final marks", "期末成绩", "Remark")]
    [True, True, False]
    """
    words = _words(title)
    unspaced = (it for it in known if not it.isascii())
    within = any(it in word for it in unspaced for word in words)
    return within or says(title, known) or any(_is(word, known) for word in words)


def is_label(title: str) -> bool:
    return mentions(title, _LABELS)
