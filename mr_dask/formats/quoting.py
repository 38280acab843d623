"""Which bytes of delimited text are separators, and which are between quotes.

A quote opens a cell only at the cell's start, and within it `""` is one quote. So a run of an
even number of quotes never changes the state. An odd run flips it if it stands where a cell could
start, and anywhere else leaves it outside quotes, whatever it was. That needs no loop over the
text, and lets a reader in the middle of a file find the state from the text just before it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from mr_dask.config import MB
from mr_dask.records import Numbers

QUOTE = ord('"')
#: With no-break, thin, ideographic and zero-width spaces, and the mark that `cat` leaves in files.
BLANKS = " \t\xa0\u2002\u2003\u2009\u200b\u202f\u3000\ufeff"
#: A reader looks back this far for an open quote, so a higher limit slows files that have none.
LONGEST_QUOTED = 8 * MB
#: The place of a byte takes eight bytes, so places are listed for only this much text at a time.
WINDOW = 1 * MB
_NO_QUOTE = re.compile(b'[^"]')


@dataclass(frozen=True)
class StrayQuotes:
    """Many programs write TSV with no quoting, so two quotes in it may enclose rows by chance.

    A record of several lines is refused if its first and last lines each have the `width` of a
    whole row. `remedy` says what the user can do about it.
    """

    width: int
    remedy: str


@dataclass(frozen=True)
class Dialect:
    """With `padded`, blanks around a cell are dropped, and the separator " " is any run of them.

    `longest` limits the bytes of a record that has line breaks in it. `stray_quotes` is set where
    a quote may be plain text.
    """

    separator: str
    padded: bool = False
    quotes: bool = True
    longest: int = LONGEST_QUOTED
    stray_quotes: StrayQuotes | None = None

    def with_remedy(self, reason: str) -> str:
        """A complaint about a quote, with what to do if the quote is plain text."""
        return f"{reason}. {self.stray_quotes.remedy}" if self.stray_quotes else reason

    @property
    def by_blanks(self) -> bool:
        return self.padded and self.separator == " "


def check_separator(separator: str | None) -> None:
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"a separator is one character, and no quote or line end: {separator!r}")


class Scan:
    r"""Whole lines of UTF-8, the last with its end. `inside` is the state before them.

    `separators` marks the first byte of each separator outside quotes. `quoted` marks the bytes
    between quotes, and is None if there are none. `quote_count` includes quotes that are text.

    >>> scan = Scan(b'a"b,"c,""d"" ",e\n', Dialect(","))
    >>> np.flatnonzero(scan.separators).tolist(), scan.ends_inside
    ([3, 14], False)
    """

    def __init__(self, text: bytes, dialect: Dialect, inside: bool = False) -> None:
        self.text, self.dialect = text, dialect
        self.data = np.frombuffer(text, np.uint8)
        self.separator_size = len(dialect.separator.encode())
        self.padding: Numbers | None = None
        if dialect.by_blanks:
            self.separators = self._mask_of(BLANKS)
        else:
            self.separators = self._mask_of(dialect.separator, whole=False)
            if dialect.padded and (mask := self._mask_of(BLANKS, but=dialect.separator)).any():
                self.padding = mask
                # Three windows hold a block of ordinary lines.
                self._padding_edges = lru_cache(3)(partial(_run_edges, mask))
        self.quote_count, self.has_odd_runs = 0, False
        self.quoted: Numbers | None = None
        if inside or (dialect.quotes and QUOTE in text):
            self._mark_quoted(inside)

    def _mark_quoted(self, inside: bool) -> None:
        for start, stop, following in self._windows():
            quotes = np.flatnonzero(self.data[start:stop] == QUOTE)
            self.quote_count += len(quotes) + following - stop
            odd_runs = _odd_runs(quotes)
            if not (inside or len(odd_runs)):
                continue
            if self.quoted is None:
                self.quoted = np.zeros(len(self.data), bool)
            states = self._states(odd_runs + start, inside)
            quoted = np.repeat(states, np.diff(odd_runs, prepend=0, append=stop - start))
            inside = bool(states[-1])
            self.quoted[start:stop], self.quoted[stop:following] = quoted, inside
            if (separators := self.separators[start:stop]).any():
                separators &= ~quoted
            self.has_odd_runs |= bool(len(odd_runs))

    def _windows(self) -> Iterator[tuple[int, int, int]]:
        """The start and stop of each window, and the start of the next.

        No run of quotes is shared by two windows. One that crosses a window's end is shortened by
        an even number of quotes, which lie between the two.
        """
        start = 0
        while start < len(self.text):
            edge = min(start + WINDOW, len(self.text))
            following = _past_quotes(self.text, edge) if self.text[edge - 1] == QUOTE else edge
            yield start, edge + (following - edge) % 2, following
            start = following

    @property
    def ends_inside(self) -> bool:
        return self.quoted is not None and bool(self.quoted[-1])

    def _mask_of(self, characters: str, but: str = "", whole: bool = True) -> Numbers:
        """The bytes of these characters: all of them, or each one's first."""
        mask = np.zeros(len(self.data), bool)  # It takes no memory where nothing is written.
        spellings = [c.encode() for c in characters if c != but]
        for start in range(0, len(mask), WINDOW):
            stop = start + WINDOW
            for lead, *rest in spellings:
                if self.text.find(lead, start, stop) < 0:
                    continue
                found = self.data[start:stop] == lead
                if not rest:
                    mask[start:stop] |= found
                    continue
                places = np.flatnonzero(found) + start
                for step, byte in enumerate(rest, 1):
                    places = places[self.data.take(places + step, mode="clip") == byte]
                for step in range(1 + whole * len(rest)):
                    mask[places + step] = True
        return mask

    def _states(self, odd_runs: Numbers, inside: bool) -> Numbers:
        """Whether the text is between quotes before these odd runs, and after each."""
        # Before the first byte, the index wraps round to the last line's end.
        before = self.past_padding(odd_runs - 1, -1)
        byte = self.data[before]
        flips = (byte == 10) | (byte == 13)
        flips |= self.separators.take(before - (self.separator_size - 1), mode="wrap")
        if flips[int(inside) :: 2].all():
            states = np.zeros(len(flips) + 1, bool)
            states[1 - inside :: 2] = True
            return states
        count = np.cumsum(flips) + inside
        since_reset = count - np.maximum.accumulate(count * ~flips)
        return np.append(inside, since_reset % 2 == 1)

    def past_padding(self, places: Numbers, step: int) -> Numbers:
        """For each place, the nearest byte in the direction of `step` that is no padding."""
        if self.padding is None or not (padded := self.padding[places]).any():
            return places
        places = places.copy()
        places += padded * step
        if len(rows := np.flatnonzero(self.padding[places])):
            places[rows] = self._past_runs(self.padding, places[rows], step)
        return places

    def _past_runs(self, padding: Numbers, places: Numbers, step: int) -> Numbers:
        """Move places across their runs of padding. A run may go on from one window to the next."""
        for start in range(0, len(padding), WINDOW)[::step]:
            rows = np.flatnonzero((places >= start) & (places < start + WINDOW))
            if len(rows := rows[padding[places[rows]]]):
                edges = self._padding_edges(start)
                after = np.searchsorted(edges, places[rows], "right")
                places[rows] = edges[after] if step > 0 else edges[after - 1] - 1
        return places


def _run_edges(mask: Numbers, start: int) -> Numbers:
    """The ends of the window at `start`, and each place in it where the mask changes."""
    window = mask[start : start + WINDOW]
    changes = np.flatnonzero(window[1:] != window[:-1]) + (start + 1)
    return np.concatenate([[start], changes, [start + len(window)]])


def _past_quotes(text: bytes, start: int) -> int:
    other = _NO_QUOTE.search(text, start)
    return other.start() if other else len(text)


def _odd_runs(quotes: Numbers) -> Numbers:
    """Where each run of an odd number of quotes starts."""
    apart = np.diff(quotes) != 1
    if apart.all():
        return quotes
    firsts = np.flatnonzero(np.append(True, apart))
    odd: Numbers = quotes[firsts[np.diff(firsts, append=len(quotes)) & 1 == 1]]
    return odd
