import math
import random

import pyarrow as pa
import pytest

from mr_dask import BadRecord, parse
from mr_dask.parse.numeric import number_or_nan, numbers_or_nan
from mr_dask.records import Spans


def test_numbers_are_the_floats_that_python_reads():
    draw = random.Random(1)
    texts = ["0", "-0", "+7", "5.", ".5", "-.5", "007", "999999999", "4294967296", "1E-3"]
    for _ in range(20_000):
        value = draw.uniform(-1, 1) * 10 ** draw.randint(-3, 12)
        texts.append(draw.choice([repr(value), f"{value:.{draw.randint(0, 8)}f}", f"{value:e}"]))
    wanted = [repr(float(text)) for text in texts]
    assert list(map(repr, parse.numbers(pa.array(texts)).tolist())) == wanted
    commas = pa.array([text.replace(".", ",") for text in texts])
    assert list(map(repr, parse.numbers(commas, decimal=",").tolist())) == wanted


@pytest.mark.parametrize("decimal", [".", ",", "either"])
def test_the_fast_ways_agree_with_the_definition_on_any_text(decimal):
    draw = random.Random(2)
    letters = "0011223399" * 2 + "..,,-+e x９\n\0"
    texts = ["".join(draw.choices(letters, k=draw.randint(0, 11))) for _ in range(30_000)]
    found = numbers_or_nan(Spans.of(pa.array(texts)), decimal).tolist()
    wanted = [number_or_nan(text, decimal) for text in texts]
    assert [t for t, a, b in zip(texts, found, wanted, strict=True) if repr(a) != repr(b)] == []
    assert 3000 < sum(map(math.isnan, wanted)) < 27_000


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("９１．５", ".", 91.5),
        ("−3", ".", -3),
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234),
        ("0,125", "either", 0.125),
        ("1,2345", "either", 1.2345),
        ("1,234.5", "either", 1234.5),
        ("1.234,5", "either", 1234.5),
        ("1\xa0234,567", "either", 1234.567),
        ("1,234,567", "either", 1234567),
    ],
)
def test_marks_and_digits_are_read_as_people_mean_them(text, decimal, value):
    assert parse.numbers(pa.array([text]), decimal).tolist() == [value]


@pytest.mark.parametrize(
    "text", ["", "nan", "inf", "-Infinity", "0x16", "1_000", "1e999", "-", ".", "1.2.3", "9 1", "²"]
)
def test_what_is_no_number_is_a_bad_record_with_its_row(text):
    with pytest.raises(BadRecord, match="not a number") as failure:
        parse.numbers(pa.array(["1", text, "2"]), "either")
    assert failure.value.row == 1


def test_a_comma_before_three_digits_is_not_guessed_at():
    with pytest.raises(BadRecord, match="'1,234' is ambiguous"):
        parse.numbers(pa.array(["1,234"]), "either")
