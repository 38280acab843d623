"""pandas, Dask, Polars, DuckDB and Spark read our Parquet folders, and we read Spark's."""

from datetime import datetime
from importlib import import_module

import pandas as pd
import pytest

from mr_dask import Input, Job
from tests.support import run, write

pytestmark = pytest.mark.ci

JOB = Job(
    lambda shop, total: [(shop, total)],
    output_format="parquet",
    columns=["shop", "total"],
    reducers=4,  # More than there are rows, so that some parts are empty.
)
TYPED = JOB.replace(columns={"shop": str, "total": int})
SALES = [("a", 3), ("b", 5)]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    builder = import_module("pyspark.sql").SparkSession.builder.master("local[1]")
    session = builder.config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(
    params=[
        "pandas",
        "dask",
        "dask *",
        "polars",
        "polars *",
        "duckdb",
        "duckdb *",
        "spark",
        "spark *",
    ]
)
def read(request, here):
    """A function that reads a folder, by its name or with `*` by a glob, as sorted pairs."""
    library, _, by_glob = request.param.partition(" ")

    def table(path, has_hidden_files):
        if library == "pandas":
            return pd.read_parquet(path)
        if library == "dask":
            return import_module("dask.dataframe").read_parquet(path).compute(scheduler="sync")
        if library == "polars":
            # By itself, Polars takes every file of a folder that is not empty for a part.
            hidden = {"hidden_file_prefix": "_"} if has_hidden_files and not by_glob else {}
            return import_module("polars").scan_parquet(path, **hidden).collect().to_pandas()
        if library == "duckdb":
            return import_module("duckdb").read_parquet(path).df()
        rows = request.getfixturevalue("spark").read.parquet(path).collect()
        return pd.DataFrame([row.asDict() for row in rows], columns=["shop", "total"])

    def read(folder, glob="*.parquet", has_hidden_files=False):
        found = table(str(here / folder / glob if by_glob else here / folder), has_hidden_files)
        pairs = zip(found["shop"], found["total"], strict=True)
        return sorted((shop, None if pd.isna(total) else total) for shop, total in pairs)

    return read


def test_empty_parts_are_read(read):
    assert 0 in [part.rows for part in run(JOB, SALES, "out").written]
    assert read("out") == SALES


def test_side_outputs_and_skipped_records_are_no_rows(read):
    def divide(shop, total, context):
        context.write(shop, total) if total > 0 else context.write_to("rejects", shop, total)

    sales = [*SALES, ("a", -999), ("c", "bad")]
    result = run(JOB.replace(mapper=divide), sales, "out", skip_bad_records=1)
    assert (result.side_outputs, bool(result.skipped)) == (["rejects"], True)
    assert read("out", has_hidden_files=True) == SALES


@pytest.mark.parametrize("job", [JOB, TYPED], ids=["untyped", "typed"])
def test_an_empty_run_spoils_no_table(job, read, here):
    for day, sales in enumerate([write(here / "empty", ""), SALES, here / "empty"]):
        run(job, sales, f"table/day={day}")
    assert read("table", "*/*.parquet") == SALES


def test_an_empty_run_with_types_is_an_empty_table(read, here):
    run(TYPED, write(here / "empty", ""), "out")
    assert read("out") == []


def test_a_column_of_none_is_read_alone_and_with_its_type_in_a_table(read):
    run(JOB, [("c", None)], "out")
    assert read("out") == [("c", None)]
    run(TYPED, [("c", None)], "table/day=1")
    run(TYPED, SALES, "table/day=2")
    assert read("table", "*/*.parquet") == [*SALES, ("c", None)]


def our_rows(path):
    source = Input(path, format="parquet")
    return [row for _, row in run(Job(reducers=0), source, recursive=True)]


def test_sparks_timestamps_arrive_as_spark_wrote_them(spark, here):
    moments = [datetime(1, 1, 1), datetime(1960, 5, 5, 5, 5, 5, 5), datetime(9999, 12, 31)]
    values = ", ".join(f"(timestamp'{moment}')" for moment in moments)
    frame = spark.sql(f"select t, array(struct(t)) as nested from values {values} as moments(t)")
    frame.write.parquet(str(here / "in"))
    assert our_rows("in") == [{"t": moment, "nested": [{"t": moment}]} for moment in moments]


@pytest.mark.parametrize("path", ["", "a=x", "a=*", "a=x/b=y", "*/*/*.parquet"])
def test_folders_are_the_columns_that_they_are_for_spark(path, spark, here):
    table = here / "run=7" / "table"
    spark.sql("select 1 as v, 'x' as a, 'y' as b").write.parquet(str(table), partitionBy=["a", "b"])
    wanted = [row.asDict() for row in spark.read.parquet(str(table / path)).collect()]
    assert our_rows(table / path) == wanted
