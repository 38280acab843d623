"""The jobs in cases/, each beside the parts that real Hadoop wrote for it."""

import bz2
import gzip
import json
import re
import shutil
from pathlib import Path

import pytest

from tests.support import names, parts

CASES = sorted(file.parent for file in Path(__file__).parent.glob("cases/*/case.json"))


def comparable(files, mode):
    unpack = {".gz": gzip.decompress, ".bz2": bz2.decompress}
    plain = {name: unpack.get(Path(name).suffix, bytes)(data) for name, data in files.items()}
    if mode == "bytes":
        return plain
    return {name: sorted(data.splitlines(keepends=True)) for name, data in plain.items()}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_parts_are_those_that_hadoop_wrote(case, here, streaming):
    spec = json.loads((case / "case.json").read_text(encoding="utf-8"))
    left_out = shutil.ignore_patterns("expected", "case.json")
    shutil.copytree(case, here, ignore=left_out, dirs_exist_ok=True)
    before = names(here)
    ran = streaming(spec["args"])
    assert (ran.status == 0) == spec["succeeds"], ran.err
    if not spec["succeeds"]:
        assert ran.err.endswith("Streaming Command Failed!\n")
        assert names(here) == before
        return
    assert (here / "out" / "_SUCCESS").exists()
    mode = spec["compare"]
    assert comparable(ran.parts, mode) == comparable(parts(case / "expected"), mode)
    for group in spec.get("counters", {}).values():
        for name, count in group.items():
            assert re.search(rf"^\t\t{name}={count}$", ran.err, re.MULTILINE), ran.err
