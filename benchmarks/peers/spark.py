"""PySpark in local mode. A fifth argument, `rdd` or `sql`, picks the interface."""

import os
import sys
from operator import add
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from benchmarks.peers import lines

QUERIES = {
    "wordcount": """
        SELECT concat(word, '\t', count(*))
        FROM (SELECT explode(split(value, ' ')) AS word FROM lines) GROUP BY word""",
    "average": """
        SELECT concat(f[0], '\t', avg(double(f[2])))
        FROM (SELECT split(value, ' ') AS f FROM lines) GROUP BY f[0]""",
    "max_temperature": """
        SELECT concat(substr(value, 16, 4), '\t', max(int(substr(value, 88, 5)))) FROM lines
        WHERE substr(value, 88, 5) != '+9999' AND substr(value, 93, 1) IN ('0', '1', '4', '5', '9')
        GROUP BY substr(value, 16, 4)""",
    "sort": "SELECT value FROM lines ORDER BY substring_index(value, '\t', 1)",
}


def by_rdd(text: Any, job: str, reducers: int) -> Any:
    if job == "sort":
        return text.sortBy(lambda line: line.partition("\t")[0], numPartitions=reducers)
    if job == "wordcount":
        pairs = text.flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(add, reducers)
    elif job == "average":
        tallies = text.mapPartitions(lines.scores).reduceByKey(lines.add_tallies, reducers)
        pairs = tallies.mapValues(lines.mean)
    else:
        pairs = text.mapPartitions(lines.readings).reduceByKey(max, reducers)
    return pairs.map(lines.as_line)


def main(job: str, source: str, output: str, reducers: str, interface: str) -> None:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.master": "local[*]",
        "spark.app.name": job,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.python.worker.memory": "2g",
        "spark.sql.shuffle.partitions": reducers,
        "spark.ui.enabled": "false",
    }
    with SparkContext(conf=SparkConf().setAll(list(settings.items()))) as context:
        if interface == "rdd":
            by_rdd(context.textFile(source), job, int(reducers)).saveAsTextFile(output)
        else:
            session = SparkSession(context)
            session.read.text(source).createTempView("lines")
            session.sql(QUERIES[job]).write.text(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
