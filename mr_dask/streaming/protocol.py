"""Pairs as the lines that a command reads, and the lines that it prints as pairs."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mr_dask.config import Properties
from mr_dask.formats.parts.text import as_text, joined
from mr_dask.records import Array, Numbers, Pairs, Spans, from_python
from mr_dask.records.arrays import text_buffers
from mr_dask.streaming.properties import separator


@dataclass(frozen=True)
class Protocol:
    r"""With `like_pipe`, a line that has no separator has no value, and gains no separator.

    >>> protocol = Protocol(printed_separator=b".", key_fields=2)
    >>> pairs = protocol.pairs(Spans.lines(b"a.b.c\nd.e", decoded=False))
    >>> list(pairs), protocol.lines(pairs).tobytes()
    ([(b'a.b', b'c'), (b'd.e', b'')], b'a.b\tc\nd.e\t\n')
    """

    given_separator: bytes = b"\t"
    printed_separator: bytes = b"\t"
    key_fields: int = 1
    like_pipe: bool = False
    gives_only_keys: bool = False
    prints_only_keys: bool = False

    @classmethod
    def of(
        cls, properties: Properties, side: Literal["map", "reduce"], like_pipe: bool
    ) -> "Protocol":
        only_keys = []
        for name in (f"stream.{side}.input", f"stream.{side}.output"):
            kind = (properties.text(name) or "text").lower()
            if kind in ("rawbytes", "typedbytes"):
                raise ValueError(f"{name}={kind} (-io {kind}) is not supported: commands use lines")
            only_keys.append(kind == "keyonlytext")
        return cls(
            separator(properties, f"stream.{side}.input.field.separator"),
            separator(properties, f"stream.{side}.output.field.separator"),
            max(properties.number(f"stream.num.{side}.output.key.fields") or 1, 1),
            like_pipe,
            *only_keys,
        )

    def lines(self, pairs: Pairs) -> Numbers:
        keys = as_text(pairs.keys)
        if self.gives_only_keys:
            return ended(keys)
        values = as_text(pairs.values)
        between: Any = self.given_separator
        if keys.null_count or values.null_count:
            both = pc.and_(keys.is_valid(), values.is_valid())
            between = pc.if_else(both, *from_python([between, b""]))
        return text_buffers(joined([keys, between, values, b"\n"]))[0]

    def pairs(self, lines: Spans) -> Pairs:
        if self.prints_only_keys:
            return Pairs(lines.to_arrow(), pa.nulls(len(lines)))
        keys, values, found = self.cut(lines)
        return Pairs(keys.to_arrow(), values.to_arrow(found if self.like_pipe else None))

    def cut(self, lines: Spans) -> tuple[Spans, Spans, Numbers]:
        last, rest, found = lines.cut(self.printed_separator)
        for _ in range(1, self.key_fields):
            if not found.any():
                break
            last, rest, found = rest.cut(self.printed_separator)
        return lines.between(lines.starts, last.ends), rest, found


def ended(lines: Spans | Array) -> Numbers:
    """Each string with a LF after it. Lines that stand so in their block are not copied."""
    if isinstance(lines, Spans):
        data, starts, ends = lines.data, lines.starts, lines.ends
        in_a_row = ends[-1] < len(data) and np.array_equal(starts[1:], ends[:-1] + 1)
        if in_a_row and (data[ends] == 10).all():
            return data[starts[0] : ends[-1] + 1]
        lines = lines.to_arrow()
    return text_buffers(joined([as_text(lines), b"\n"]))[0]
