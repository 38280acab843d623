"""DuckDB, with its parallel CSV reader and writer. It writes one part."""

import os
import sys

import duckdb


def read(separator: str, **columns: str) -> str:
    return f"read_csv($source, delim='{separator}', quote='', auto_detect=false, columns={columns})"


LINES = read("\t", line="TEXT")
QUERIES = {
    "wordcount": f"""
        SELECT word, count(*) FROM (SELECT unnest(string_split(line, ' ')) AS word FROM {LINES})
        GROUP BY word""",
    "average": f"""
        SELECT name, avg(score) FROM {read(" ", name="TEXT", subject="TEXT", score="DOUBLE")}
        GROUP BY name""",
    "max_temperature": f"""
        SELECT line[16:19], max(line[88:92]::INT) FROM {LINES}
        WHERE line[88:92] != '+9999' AND line[93] IN ('0', '1', '4', '5', '9') GROUP BY 1""",
    "sort": f"""FROM {read(chr(9), key="TEXT", value="TEXT")} ORDER BY key""",
}


def main(job: str, source: str, output: str, _reducers: str) -> None:
    os.mkdir(output)
    duckdb.connect(config={"autoinstall_known_extensions": False}).execute(
        f"COPY ({QUERIES[job]}) TO $part (FORMAT csv, DELIMITER '\t', HEADER false, QUOTE '')",
        {"source": source, "part": os.path.join(output, "part-00000")},
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
