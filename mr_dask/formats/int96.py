"""INT96, the type in which Spark, Hive and Impala store timestamps in Parquet.

It holds a day and the nanoseconds within it. No Arrow type has both that range and that precision:
in nanoseconds a date outside the years 1677 to 2262 wraps round, and in microseconds the last three
digits are dropped. Arrow reports neither, so such a column is read in both units and compared.
"""

import numpy as np
import pyarrow as pa

from mr_dask.records import Array, Numbers, to_numpy
from mr_dask.records.nested import paired_leaves

# The furthest from 1970, in microseconds, that 64 bits of nanoseconds reach.
_NANOSECOND_RANGE = 2**63 // 1000 - 1
_WRAP_MICROSECONDS, _WRAP_REMAINDER = divmod(2**64, 1000)


def column_in(unit: str | None, micros: Array, nanos: Array, by_arrow: bool) -> Array:
    """One of two readings of a column, or `ValueError` with the remedy if that is not right.

    The unit "us" drops nanoseconds. With no unit there must be none to drop. The data never picks
    the unit, which would then vary within a job. `by_arrow` says that Arrow wrote the file.
    """
    has_nanoseconds = out_of_range = False
    for coarse, fine in paired_leaves(micros, nanos):
        if coarse.type != fine.type:
            valid = to_numpy(coarse.is_valid())
            stored = to_numpy(coarse.view(pa.int64()))
            us, ns = stored[valid], to_numpy(fine.view(pa.int64()))[valid]
            if by_arrow and (abs(us) > _NANOSECOND_RANGE).any():
                # Mended in the reader's own buffer, which saves building the nesting again.
                stored[valid] = us = _mended(us, ns)
            has_nanoseconds |= bool((ns != us * 1000).any())
            out_of_range |= bool((abs(us) > _NANOSECOND_RANGE).any())
    if unit == "ns" and out_of_range:
        raise ValueError('has dates outside the years 1677 to 2262, which need int96_unit="us"')
    if unit is None and has_nanoseconds:
        raise ValueError(
            'has nanoseconds. Use Input(path, format="parquet", int96_unit="ns") to keep them, '
            'which allows only the years 1677 to 2262, or int96_unit="us" to drop them'
        )
    return nanos if unit == "ns" else micros


def _mended(us: Numbers, ns: Numbers) -> Numbers:
    """Undo the error of 2**64 nanoseconds in what older versions of Arrow wrote before 1970.

    They gave such a moment a negative time of day, which Arrow reads as unsigned.
    """
    remainders = ns - us * 1000
    if np.isin(remainders, (0, _WRAP_REMAINDER)).all():
        return np.where(remainders == _WRAP_REMAINDER, us - _WRAP_MICROSECONDS, us)
    return ns // 1000  # Arrow wrote the column from nanoseconds, so that reading is right.
