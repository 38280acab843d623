"""What tasks log reaches the client's logging, once, wherever they run."""

import pytest

from tests.support import python, write

SCRIPT = """
import logging, sys, threading
from mr_dask import Job

class Odd:
    def __str__(self):
        return "odd"

def mapper(key, value):
    log.debug("below the level")
    log.info("saw %s", Odd(), extra={"key": key})
    logging.getLogger("night.talkative").debug("detail")
    logging.getLogger("apart").warning("not propagated")
    try:
        1 / 0
    except ZeroDivisionError:
        log.exception("failed")
    helper = threading.Thread(target=log.warning, args=["from a thread"])
    helper.start()
    helper.join()
    for number in range(1500):
        logging.getLogger("many").info("%d", number)

def to_file(logger, layout):
    logger.addHandler(handler := logging.FileHandler(logger.name + ".log"))
    handler.setFormatter(logging.Formatter(layout, defaults={"key": "-"}))
    logger.propagate = False

log = logging.getLogger("night")
logging.root.setLevel(logging.INFO)
logging.getLogger("night.talkative").setLevel(logging.DEBUG)
to_file(log, "%(levelname)s %(name)s %(key)s %(message)s")
to_file(logging.getLogger("apart"), "%(funcName)s %(message)s")
to_file(logging.getLogger("many"), "%(message)s")
before = logging.Logger.callHandlers
Job(mapper).run([(7, 0)], quiet=True, **eval(sys.argv[1]))
assert logging.Logger.callHandlers is before
"""


@pytest.mark.parametrize("place", ["{'workers': 0}", "{}", "{'workers': 1}", "cluster"])
def test_records_reach_the_scripts_handlers_by_its_levels(scheduler, tmp_path, place):
    how = repr({"client": scheduler}) if place == "cluster" else place
    done = python(write(tmp_path / "job.py", SCRIPT), how, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    lines = (tmp_path / "night.log").read_text().splitlines()
    assert [line for line in lines if not line.startswith(" ")] == [
        "INFO night 7 saw odd",
        "DEBUG night.talkative - detail",
        "ERROR night - failed",
        "Traceback (most recent call last):",
        "ZeroDivisionError: division by zero",
        "WARNING night - from a thread",
    ]
    assert (tmp_path / "apart.log").read_text() == "mapper not propagated\n"
    assert (tmp_path / "many.log").read_text().split() == list(map(str, range(1500)))


OWN_SETTINGS = """
import logging, sys
from mr_dask import Job

def get_logger():
    if not (log := logging.getLogger("shop")).handlers:
        log.addHandler(logging.FileHandler("shop.log"))
    return log

def mapper(key, value):
    get_logger().warning("once")
    logging.getLogger("noisy").setLevel("ERROR")
    logging.getLogger("noisy.part").warning("silenced")
    (own := logging.getLogger("own")).propagate = False
    own.addHandler(logging.FileHandler("own.log"))
    logging.getLogger("own.part").warning("kept apart")

logging.basicConfig(filename="root.log", format="%(message)s")
get_logger()
Job(mapper).run([(0, 0)], quiet=True, workers=int(sys.argv[1]))
"""


@pytest.mark.parametrize("workers", [0, 1])
def test_a_tasks_own_settings_apply_and_no_line_is_doubled(tmp_path, workers):
    assert python("-c", OWN_SETTINGS, workers, cwd=tmp_path).stderr == ""
    logs = {path.stem: path.read_text() for path in tmp_path.glob("*.log")}
    assert logs == {"shop": "once\n", "root": "once\n", "own": "kept apart\n"}


FAILING = """
import logging, os, sys
from mr_dask import Job

def mapper(key, value):
    logging.info("last words")
    {}

logging.basicConfig(filename="job.log", level=logging.INFO, format="%(message)s")
Job(mapper).run([(0, 0)], workers=1, quiet=True)
"""


@pytest.mark.parametrize("end", ["1 / 0", pytest.param("os._exit(3)", marks=pytest.mark.ci)])
def test_the_records_of_a_task_that_fails_arrive_too(tmp_path, end):
    assert python("-c", FAILING.format(end), cwd=tmp_path).returncode == 1
    assert "last words" in (tmp_path / "job.log").read_text().splitlines()
