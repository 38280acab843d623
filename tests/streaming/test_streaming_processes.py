"""Commands that fail, hang or leave children behind."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import psutil
import pytest

from tests.support import names, wait_until, write

ONCE = "-D mapred.map.max.attempts=1 -D mapred.reduce.max.attempts=1"
# One child stays in the group. The other leaves the session and is orphaned, as a daemon is.
SPAWN = """\
#!/bin/sh
sleep 300 >/dev/null 2>&1 &
echo $$ $! >> "$PIDS"
(setsid sleep 300 >/dev/null 2>&1 & echo $! >> "$PIDS")
"""


def script(streaming, here, text, more="", data="a\n", name="step.sh"):
    write(here / name, text)
    return streaming(f"-mapper {name} -file {name} -cmdenv PIDS={here}/pids {more}", data)


def pids(here):
    return (
        [int(word) for word in (here / "pids").read_text().split()]
        if (here / "pids").exists()
        else []
    )


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def stuck_client(here, ending, words):
    """A job in a process of its own, once its mapper has started its children."""
    write(here / "step.sh", SPAWN + ending)
    write(here / "in", "a\n")
    code = "import sys, mr_dask.cli; sys.exit(mr_dask.cli.main())"
    command = [sys.executable, "-c", code, "streaming", "-input", "in", "-output", "out", *words]
    command += ["-mapper", "step.sh", "-file", "step.sh", "-Dmapred.map.tasks=1"]
    command += ["-cmdenv", f"PIDS={here}/pids"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(here)}) as client:
        try:
            wait_until(lambda: len(pids(here)) == 3)
            yield client
        finally:
            client.kill()


def test_a_failure_names_the_command_the_code_the_input_and_the_last_errors(streaming, here):
    text = "#!/bin/sh\nseq 1000 >&2\necho reporter:status:loading >&2\n"
    text += "printf 'bad \\033row' >&2\nexit 3\n"
    ran = script(streaming, here, text, "--quiet")
    assert (ran.status, ran.parts) == (1, {})
    for part in (
        "mapper failed with exit code 3",
        "command: step.sh",
        "in.txt, bytes 0 to 2",
        " 1000\n",
        "bad \\x1brow",
        "attempt 4",
        "loading",
    ):
        assert part in ran.err
    assert "900" not in ran.err


@pytest.mark.parametrize(
    ("name", "text", "remedy"),
    [
        ("a.sh", "#!/bin/sh\r\ncat\r\n", "dos2unix a.sh"),
        ("a.py", "#!/usr/bin/env python3\r\npass\r\n", "dos2unix a.py"),
        ("a.sh", "cat\r\n", "dos2unix a.sh"),
        ("a.sh", "\ufeff#!/bin/sh\ncat\n", "byte order mark"),
        ("a.py", "print(1)\n", "#!/usr/bin/env python3"),
        ("a", "print(1)\n", "no #! line"),
        ("a.py", "#!/usr/bin/python1.5\n", "/usr/bin/python1.5, which is not installed"),
        ("a.py", "#!/usr/bin/env python1.5\n", "python1.5, which is not installed"),
        ("a.sh", "#!/bin/sh\ncat words.list\n", "holds a.sh, in.txt. Is a file missing?"),
        ("a.sh", "#!/bin/sh\nkill -SEGV $$\n", "SIGSEGV"),
        ("a.sh", "#!/bin/sh\nkill -KILL 0\n", "SIGKILL"),
        (
            "a.sh",
            "#!/bin/sh\n: > ${mapred_work_output_dir#file:}/side\n",
            "mapreduce_task_output_dir",
        ),
    ],
)
def test_a_scripts_fault_is_named_with_its_remedy(name, text, remedy, streaming, here):
    ran = script(streaming, here, text, ONCE, name=name)
    assert ran.status == 1
    assert remedy in ran.err


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("-mapper lib/step.sh", "Ship it with -file"),
        ("-mapper 'sh lib/step.sh'", "Ship it with -file"),
        ("-mapper lib/step.sh -files bin/step.sh", "its base name: step.sh"),
        ("-mapper 'cat | sort'", 'bash -o pipefail -c "cat | sort"'),
        ("-mapper 'cat|sort -r'", 'bash -o pipefail -c "cat|sort -r"'),
        ("-mapper 'cat |sort 2>/dev/null'", '-c "cat |sort 2>/dev/null"'),
        ("-mapper 'sh lib/step.sh' -file bin/step.sh", "step.sh, not lib/step.sh"),
        ("-mapper 'LC_ALL=C sort'", "-cmdenv"),
        ("-mapper 'grep b'", "stream.non.zero.exit.is.failure=false"),
        ("-mapper cat -reducer None", "-reducer NONE"),
    ],
)
def test_a_commands_fault_is_named_with_its_remedy(words, remedy, streaming, here):
    write(here / "bin/step.sh", "#!/bin/sh\ncat\n").chmod(0o755)
    ran = streaming(f"{words} {ONCE}", "a\n")
    assert ran.status == 1
    assert remedy in ran.err


def test_a_pipe_sign_is_pointed_out_when_the_job_succeeds(streaming):
    ran = streaming("-mapper 'echo a | sort'", "")
    assert (ran.text, "Warning: No shell runs a command" in ran.err) == (b"a | sort\t\n", True)


def test_a_failed_reducer_mentions_like_pipe_only_where_a_tab_was_added(streaming):
    words = f"-mapper cat -reducer 'grep -x a' {ONCE}"
    assert "--like-pipe" in streaming(words, "a\n").err
    assert "--like-pipe" not in streaming(words, "a\t1\n").err
    assert streaming(f"{words} --like-pipe", "a\n").text == b"a\n"


def test_a_script_with_no_first_line_runs_under_sh_in_a_folder_of_its_own(
    streaming, here, monkeypatch
):
    (here / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(here / "tmp"))
    ran = script(streaming, here, "ls; touch mine $TMPDIR/mine", "-reducer ls")
    assert ran.text == b"in.txt\t\nstep.sh\t\n"
    assert names(here / "tmp") == []


def test_a_later_attempt_can_succeed_and_only_it_counts(streaming, here):
    text = "#!/bin/sh\necho reporter:counter:G,runs,1 >&2\ncat\ntest ${mapred_task_id##*_} = 2\n"
    ran = script(streaming, here, text)
    assert (ran.text, "\t\truns=1\n" in ran.err) == (b"a\t\n", True)
    ran = script(streaming, here, text, "-D mapreduce.map.maxattempts=2")
    assert (ran.status, "attempt 2" in ran.err) == (1, True)


def numbers(count):
    return b"".join(b"%07d\n" % number for number in range(count))


@pytest.mark.parametrize("lines", [40_000, 500_000], ids=["within the pipe", "past the pipe"])
@pytest.mark.parametrize("role", ["mapper", "combiner", "reducer"])
def test_a_command_that_leaves_much_input_unread_fails_unless_like_pipe(role, lines, streaming):
    words = f"-{role} 'head -n 1' -mapper cat {ONCE}"
    ran = streaming(words, numbers(lines))
    assert (ran.status, ran.parts) == (1, {})
    assert f"The {role} ended with over 128 KB of its input unread" in ran.err
    assert "add --like-pipe" in ran.err
    ran = streaming(f"{words} --like-pipe", numbers(lines))
    assert (ran.text, f"Map input records={lines}" in ran.err) == (b"0000000\n", True)


@pytest.mark.parametrize("ending", ["", "; sleep 0.3", "; exec <&-; sleep 0.3", "; exit 3"])
def test_the_verdict_depends_only_on_how_much_is_unread(ending, streaming):
    words = f"-mapper 'sh -c \"dd bs=8 count=1{ending}\"' {ONCE}"
    words += " -D stream.non.zero.exit.is.failure=false"
    assert streaming(words, numbers(1 + 128 * 1024 // 8)).text == b"0000000\t\n"
    assert "input unread" in streaming(words, numbers(2 + 128 * 1024 // 8)).err


def test_a_command_starts_with_plain_signals_and_may_signal_its_group(streaming, here):
    ran = script(streaming, here, "#!/bin/sh\ntrap '' TERM\nkill 0\nyes | head -n 1\n")
    assert (ran.text, "Broken pipe" in ran.err) == (b"y\t\n", False)


def test_what_a_background_process_prints_is_kept(streaming, here):
    assert script(streaming, here, "#!/bin/sh\n(sleep 0.2; echo late) &\n").text == b"late\t\n"


def test_reports_are_counted_across_blocks_and_the_log_is_capped(streaming, here):
    text = (
        "#!/bin/sh\nyes 'reporter:counter:G,n,2' | head -n 90000 >&2\nyes log | head -n 90000 >&2\n"
    )
    ran = script(streaming, here, text)
    assert "\t\tn=180000\n" in ran.err
    assert 1000 < ran.err.count("log\n") < 20_000
    assert script(streaming, here, text, "-verbose").err.count("log\n") == 90_000


def test_an_endless_line_fails_at_the_limit(streaming):
    ran = streaming(f"-mapper 'cat /dev/zero' {ONCE}", "a\n")
    assert (ran.status, "longer than the limit of 64 MB" in ran.err) == (1, True)


def test_reporting_keeps_a_slow_command_from_timing_out(streaming, here):
    text = "#!/bin/sh\nfor i in $(seq 15); do sleep 0.1; echo reporter:status:$i >&2; done; cat\n"
    assert script(streaming, here, text, f"-D mapred.task.timeout=1200 {ONCE}").text == b"a\t\n"


@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [
        ("exit 0", 0, ""),
        ("yes & exit 1", 1, "exit code 1"),
        ("echo stuck >&2; sleep 300", 1, "timed out"),
        ("sleep 300 &", 1, "still holds"),
    ],
)
def test_no_process_outlives_its_task(ending, status, said, streaming, here):
    ran = script(
        streaming,
        here,
        SPAWN + ending,
        f"-D mapred.task.timeout={700 if '300' in ending else 0} {ONCE}",
    )
    assert (ran.status, said in ran.err) == (status, True), ran.err
    assert len(pids(here)) == 3
    assert not any(map(alive, pids(here)))


@pytest.mark.parametrize(
    ("where", "how"),
    [
        ("embedded", signal.SIGINT),
        ("embedded", signal.SIGKILL),
        ("processes", signal.SIGKILL),
        ("scheduler", signal.SIGKILL),
    ],
)
def test_no_process_outlives_its_client(where, how, here, request):
    words = {"embedded": [], "processes": ["--workers", "1"]}.get(where)
    words = ["--scheduler", request.getfixturevalue(where)] if words is None else words
    with stuck_client(here, "sleep 300", words) as client:
        client.send_signal(how)
        assert client.wait(30) == (1 if how == signal.SIGINT else -how)
    wait_until(lambda: not any(map(alive, pids(here))))
    assert not (here / "out").exists()


def test_no_process_outlives_a_killed_worker_and_the_job_goes_on(here):
    first_time_only = 'test $(wc -l < "$PIDS") = 2 && sleep 300; cat'
    with stuck_client(here, first_time_only, ["--workers", "1"]) as client:
        first = pids(here)
        worker = psutil.Process(first[0]).parent().parent()
        assert client.pid in [parent.pid for parent in worker.parents()]
        worker.kill()
        wait_until(lambda: not any(map(alive, first)))
        assert client.wait(60) == 0
    assert (here / "out/part-00000").read_bytes() == b"a\t\n"
