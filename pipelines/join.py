"""Give each of NOAA's weather readings its station's name.

The first input has lines of `station TAB name`, and the others have the readings.
"""

from collections.abc import Iterable

from mr_dask import BadRecord, CommandLine, Context, Input, Job, Reducer
from pipelines import DATA

# The second field of the key puts a station's name before its readings.
NAME, READING = 0, 1


def station(_: int, line: str, context: Context) -> None:
    if line.strip():
        number, name = line.split(maxsplit=1)
        context.write((number, NAME), (NAME, name.strip(), 0))


def reading(_: int, line: str, context: Context) -> None:
    if line.strip():
        if len(line) < 93:
            raise BadRecord("the line is too short for a weather record")
        number, time, tenths = f"{line[4:10]}-{line[10:15]}", line[15:27], int(line[87:92])
        context.write((number, READING), (READING, time, tenths))


class AddName(Reducer):
    def reduce(
        self, key: tuple[str, int], values: Iterable[tuple[int, str, int]], context: Context
    ) -> None:
        names = []
        for kind, text, tenths in values:
            if kind == NAME:
                names.append(text)
                continue
            if not names:
                context.increment("Readings left out", "Unknown station")
            for name in names:
                context.write(key[0], (name, text, tenths))


columns = {"station": str, "name": str, "time": str, "temperature": int}
job = Job(mapper=reading, reducer=AddName, group_by=1, columns=columns, name="join")


def steps(command: CommandLine) -> None:
    stations, *readings = command.inputs
    if not readings:
        command.error("give the stations, then the readings, then the output")
    command.finish(job, [Input(stations, mapper=station), *readings])


if __name__ == "__main__":
    job.main(sample=[DATA / "stations.txt", DATA / "weather.txt"], steps=steps)
