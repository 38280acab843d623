"""Numbers as people write them.

Short ones are read by NumPy a digit place at a time, long ones by Arrow, and the few with
full-width digits or thousands marks by Python.
"""

import math
import re
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mr_dask.errors import BadRecord, brief
from mr_dask.parse.text import Text, spans_of
from mr_dask.records import Numbers, Spans, to_numpy, to_python

DecimalMark = Literal[".", ",", "either"]

_SHORT = 9  # So many digits fit 32 bits.
_POWERS = 10.0 ** np.arange(_SHORT)
_PLAIN = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
_is_plain = re.compile(_PLAIN).fullmatch
_is_grouped = re.compile(r"[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?").fullmatch
_is_spaced = re.compile(r"[+-]?[0-9]{1,3}([\xa0\u2009\u202f][0-9]{3})+([.,][0-9]+)?").fullmatch
_is_doubtful = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}").fullmatch
_TO_ASCII = str.maketrans("０１２３４５６７８９．，＋－−", "0123456789.,+--")
_SWAP_MARKS = str.maketrans(".,", ",.")


def numbers(text: Text, decimal: DecimalMark = ".") -> Numbers:
    """Each string as a float, in a NumPy array. One that is no number is a `BadRecord`.

    `decimal` is the decimal mark, and the other mark may group thousands. With "either",
    `1,234` is refused as ambiguous. `nan`, `inf`, `0x16` and empty text are not numbers.

    >>> numbers(pa.array(["91", "-0.5", " 1e3", "７５", "1,234.5"])).tolist()
    [91.0, -0.5, 1000.0, 75.0, 1234.5]
    >>> numbers(pa.array(["91,5", "80.25"]), decimal="either").tolist()
    [91.5, 80.25]
    """
    if decimal not in (".", ",", "either"):
        raise ValueError(f"decimal is '.', ',' or 'either', not {decimal!r}")
    spans = spans_of(text)
    found = numbers_or_nan(spans, decimal)
    if (bad := np.isnan(found)).any():
        row = int(bad.argmax())
        cell = spans.bytes_at(row).decode(errors="replace")
        doubt = is_ambiguous(cell)
        raise BadRecord(f"{brief(cell)} is {'ambiguous' if doubt else 'not a number'}", row)
    return found


def number_or_nan(text: str, decimal: DecimalMark = "either") -> float:
    """One number. This is the definition, which the faster ways agree with."""
    text = text.strip()
    if not text.isascii():
        text = text.translate(_TO_ASCII)
        if _is_spaced(text):
            text = "".join(text.split())
    if decimal == ",":
        text = text.translate(_SWAP_MARKS)
    if "," in text:
        if decimal == "either" and _is_doubtful(text):
            return math.nan
        if _is_grouped(text):
            text = text.replace(",", "")
        else:
            return number_or_nan(text, ",") if decimal == "either" else math.nan
    return value if _is_plain(text) and math.isfinite(value := float(text)) else math.nan


def is_ambiguous(text: str) -> bool:
    """Whether a mark could be the decimal one or could group thousands, as in `1,234`."""
    return bool(_is_doubtful(text.strip().translate(_TO_ASCII)))


def numbers_or_nan(spans: Spans, decimal: DecimalMark) -> Numbers:
    """As `numbers`, with NaN for each string that is no number."""
    if not len(spans.data):
        return np.full(len(spans), np.nan)
    found, done = _short(spans, decimal)
    if not done.all():
        rows = np.flatnonzero(~done)
        found[rows] = _long(spans[rows], decimal)
    return found


def _short(spans: Spans, decimal: DecimalMark) -> tuple[Numbers, Numbers]:
    """The values, and which are right. The digits and the power of ten are exact, and so is
    their quotient: it is the float nearest to the text."""
    lengths = np.minimum(spans.lengths, _SHORT + 2).astype(np.uint8)
    width = min(int(lengths.max(initial=0)), _SHORT)
    whole = np.zeros(len(spans), np.uint32)
    digits, marks, places = np.zeros((3, len(spans)), np.uint8)
    doubtful = np.zeros(len(spans), bool)
    at = spans.ends - width
    for left in range(width, 0, -1):
        byte = spans.data.take(at, mode="clip") * (lengths >= left)
        at += 1
        is_mark = byte == ord("," if decimal == "," else ".")
        if decimal == "either":
            is_comma = byte == ord(",")
            is_mark |= is_comma
            if left == 4:
                doubtful = is_comma
        if is_mark.any():
            marks += is_mark
            places += is_mark * np.uint8(left - 1)
            whole *= np.uint8(10) - is_mark * np.uint8(9)
        else:
            whole *= 10
        byte -= ord("0")
        is_digit = byte < 10
        digits += is_digit
        whole += byte * is_digit
    found = whole / _POWERS.take(places, mode="clip") if marks.any() else whole.astype(float)
    unread = lengths - digits - marks
    if unread.any():
        negative = spans.data.take(spans.starts, mode="clip") == ord("-")
        np.negative(found, out=found, where=negative)
        unread -= negative
    return found, (unread == 0) & (digits > 0) & (marks < 2) & ~doubtful


def _long(spans: Spans, decimal: DecimalMark) -> Numbers:
    cells = spans.to_arrow()
    found = np.full(len(cells), np.nan)
    # Four decimals or more leave no doubt that a comma is the decimal mark.
    pointed = cells
    if decimal != ".":
        pointed = pc.replace_substring_regex(cells, r",([0-9]{4})", r".\1")
    plain = pc.match_substring_regex(pointed, f"^{_PLAIN}$")
    if decimal == ",":
        plain = pc.and_not(plain, pc.match_substring(cells, "."))
    is_plain = to_numpy(plain)
    found[is_plain] = to_numpy(pointed.filter(plain).cast(pa.float64()))
    found[np.isinf(found)] = np.nan
    if not is_plain.all():
        rest = pc.dictionary_encode(cells.filter(pc.invert(plain)).view(pa.binary()))
        texts = (cell.decode(errors="replace") for cell in to_python(rest.dictionary))
        values = np.array([number_or_nan(text, decimal) for text in texts])
        found[~is_plain] = values[to_numpy(rest.indices)]
    return found
