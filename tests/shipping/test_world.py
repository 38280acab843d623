"""A task finds the modules and the settings that the script has."""

import decimal
import shutil
from decimal import Decimal

import numpy as np
import pytest

from mr_dask import Job, JobFailed, Sum
from mr_dask.shipping.installed import is_users
from tests.support import python, run, write

FILES = {
    "shop/__init__.py": "",
    "shop/model.py": """
import enum, socket, threading
LINE = socket.socket()
LOCK, UNSET, RATES, SEEN = threading.Lock(), object(), {"eu": 1}, []
class Kind(enum.Enum):
    SALE = 1
class Till:
    limit = 1
    def __init__(self):
        self.lock, self.cash = threading.RLock(), 0
TILL = Till()
def rate():
    with LOCK:
        return RATES["eu"]
""",
    "state.py": "TABLE = None\ndef load():\n    global TABLE\n    TABLE = 'loaded'",
    "tables.py": "WORDS = []",
    "never_loaded.py": "from shop.model import Kind\nWANTED = Kind.SALE",
    "job.py": """
import importlib, pickle, sys
import state
from shop.model import SEEN, UNSET, Kind, RATES, Till
from tables import WORDS
from mr_dask import Job

def mapper(key, value):
    import never_loaded, shop.model, tables
    from shop import model
    SEEN.append(key)
    WORDS.append(key)
    state.load()
    yield Kind.SALE, (
        model is shop.model is importlib.import_module("shop.model"),
        model.Kind is Kind and model.UNSET is UNSET and never_loaded.WANTED is Kind.SALE,
        pickle.loads(b"cshop.model\\nKind\\n.") is Kind,
        model.SEEN == tables.WORDS == [key],
        model.rate() == model.Till.limit == model.TILL.cash == 5 and model.LINE.fileno() > 0,
        state.TABLE == "loaded",
    )

RATES["eu"] = Till.limit = sys.modules["shop.model"].TILL.cash = 5
modules = dict(sys.modules)
job = Job(mapper, lambda key, values: [(key, set(values))])
for how in eval(sys.argv[1]):
    print(*job.run([(n, 0) for n in range(4)], split_size=1, quiet=True, **how))
print(SEEN, all(sys.modules[name] is modules[name] for name in ("shop", "shop.model", "tables")))
""",
}


def test_a_module_is_one_module_however_it_is_imported_and_each_task_has_its_own(
    scheduler, tmp_path
):
    for name, text in FILES.items():
        write(tmp_path / name, text)
    done = python("job.py", repr([{}, {"workers": 0}, {"client": scheduler}]), cwd=tmp_path)
    expected = f"(<Kind.SALE: 1>, {{{(True,) * 6}}})\n" * 3 + "[] True\n"
    assert done.stdout == expected, done.stderr


NESTED = """
from concurrent.futures import ThreadPoolExecutor
from mr_dask import Job
from tables import WORDS

def inner(key, value):
    import tables
    yield key, len(tables.WORDS + WORDS)

def outer(key, value):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: list(Job(inner).run([(key, 0)], workers=0, quiet=True))).result()

print(*Job(outer).run([(1, 0)], workers=0, quiet=True))
"""


def test_a_job_in_a_steps_thread_does_not_wait_for_that_steps_modules(tmp_path):
    write(tmp_path / "tables.py", "WORDS = ['a']")
    done = python(write(tmp_path / "job.py", NESTED), cwd=tmp_path, timeout=60)
    assert done.stdout == "(1, 2)\n", done.stderr


@pytest.mark.parametrize("place", ["here", "threads", "cluster"])
def test_the_scripts_settings_for_arithmetic_apply(scheduler, place):
    how = {"here": {"workers": 0}, "threads": {}, "cluster": {"client": scheduler}}[place]
    job = Job(lambda key, text: [(key, Decimal(text).quantize(Decimal("0.01")))], Sum())
    with decimal.localcontext(prec=4, rounding=decimal.ROUND_HALF_UP):
        result = job.run([("a", "2.665"), ("b", "99.99"), ("b", "0.06")], quiet=True, **how)
    assert dict(result) == {"a": Decimal("2.67"), "b": Decimal("100.1")}
    with np.errstate(divide="raise"), pytest.raises(JobFailed, match="FloatingPointError"):
        Job(lambda key, value: [(key, np.log(value))]).run([(0, 0)], quiet=True, **how)


PROCESS_SETTINGS = """
import csv, locale, os, sys, time
from mr_dask import Job

def look(*_):
    zone = time.strftime("%H", time.localtime(0))
    yield zone, (csv.field_size_limit(), sys.getrecursionlimit(), locale.setlocale(locale.LC_TIME))

Job().run([(0, 0)], workers=1, quiet=True)
os.environ["TZ"] = "XYZ-9"
time.tzset(), csv.field_size_limit(7), sys.setrecursionlimit(5000)
locale.setlocale(locale.LC_TIME, "C.UTF-8")
print(*Job(look).run([(0, 0)], workers=1, quiet=True))
"""


def test_worker_processes_follow_the_scripts_process_settings(tmp_path):
    done = python("-c", PROCESS_SETTINGS, cwd=tmp_path)
    assert done.stdout == "('09', (7, 5000, 'C.UTF-8'))\n", done.stderr


def test_a_library_installed_with_target_is_not_the_users_code(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    library = write(tmp_path / "targeted" / "__init__.py", "import threading\nL = threading.Lock()")
    assert is_users(str(library))
    record = write(tmp_path / "new" / "RECORD", "targeted/__init__.py,sha256=x,1\nlone.py,,\n")
    shutil.move(record.parent, tmp_path / "targeted-1.0.dist-info")
    assert [is_users(str(tmp_path / name)) for name in ("lone.py", "mine.py")] == [False, True]
    targeted = __import__("targeted")
    assert list(run(Job(lambda k, v: [(k, targeted.L.locked())]), [(0, 0)])) == [(0, False)]
