"""A command as Streaming's combiner."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mr_dask.api import Context
from mr_dask.records import Array, Pairs, Sorted, Spans, to_numpy
from mr_dask.streaming.command import Program
from mr_dask.streaming.protocol import Protocol
from mr_dask.streaming.stage import Blocks

#: The group and the name of the counter of keys that Hadoop would have cut short.
LONG_KEYS = ("Streaming", "Combiner keys with too many fields")
LONG_KEYS_WARNING = (
    "The combiner was given keys with more fields than stream.num.reduce.output.key.fields. Where "
    "it printed such a key again, that was kept whole; Hadoop would cut it, and mix up the "
    "reducer's input. Add -D stream.num.reduce.output.key.fields=N, for keys of N fields."
)


class Combiner(Program):
    """Gives each key back whole, even one with more fields than the reducer's settings allow.

    Hadoop cuts what a combiner prints at `stream.num.reduce.output.key.fields`, whatever the
    mapper's keys were. It then merges the map tasks' lines by the shortened keys, so equal keys no
    longer reach the reducer together. Here a line that starts with a key that the combiner was
    given keeps that key. Any other line is cut as Hadoop cuts it.
    """

    def reduced(self, chunks: Iterator[Sorted], context: Context) -> Blocks:
        self._long_keys: list[Array] = []
        self._most_fields = 0
        protocol = self._protocol(context, "reduce")
        return super().reduced((self._noted(c, protocol, context) for c in chunks), context)

    def _noted(self, chunk: Sorted, protocol: Protocol, context: Context) -> Sorted:
        keys = chunk.first_keys
        is_long = protocol.cut(Spans.of(keys))[2]
        if is_long.any():
            self._long_keys.append(long := Spans.of(keys)[is_long].to_arrow())
            separators = pc.max(pc.count_substring(long, protocol.printed_separator)).as_py()
            self._most_fields = max(self._most_fields, separators + 1)
            context.increment(*LONG_KEYS, len(long))
        return chunk

    def _printed(self, lines: Spans, protocol: Protocol) -> Pairs:
        if not self._long_keys or protocol.prints_only_keys:
            return super()._printed(lines, protocol)
        given = pa.concat_arrays(self._long_keys)
        keys, values, has_value = protocol.cut(lines)
        key_ends, value_starts = keys.ends, values.starts
        for fields in range(protocol.key_fields + 1, self._most_fields + 1):
            keys, values, found = replace(protocol, key_fields=fields).cut(lines)
            known = to_numpy(pc.is_in(keys.to_arrow(), given)) & (found | protocol.like_pipe)
            key_ends = np.where(known, keys.ends, key_ends)
            value_starts = np.where(known, values.starts, value_starts)
            has_value = np.where(known, found, has_value)
        return Pairs(
            lines.between(lines.starts, key_ends).to_arrow(),
            lines.between(value_starts, lines.ends).to_arrow(
                has_value if protocol.like_pipe else None
            ),
        )
