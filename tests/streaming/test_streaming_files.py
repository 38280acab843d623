"""What a task finds in its folder: scripts shipped unasked, and the launch folder's files."""

import os
import shutil
import sys

import pytest

from mr_dask.cli import main
from mr_dask.streaming import launch_folder, scripts
from mr_dask.streaming.scripts import ScriptSearch
from tests.support import names, parts, write

ONCE = "-D mapred.map.max.attempts=1"
SHOUT = f"""\
#!{sys.executable}
import sys
from loud import shout
for line in sys.stdin:
    print(shout(line.strip()))
"""
KEEP = "#!/bin/sh\ngrep -vxFf {}; [ $? -lt 2 ]\n"


def project(folder):
    """A script with no execute bit, a module beside it, and a package that the module imports."""
    write(folder / "loud.py", "def shout(text):\n    import marks\n    return text + marks.END\n")
    write(folder / "marks/__init__.py", "from .ends import END\n")
    write(folder / "marks/ends.py", "END = '!'\n")
    return write(folder / "map.py", SHOUT)


@pytest.mark.parametrize(
    ("folder", "words"),
    [
        (".", ["-mapper", "map.py"]),
        (".", ["-mapper", "./map.py"]),
        (".", ["-mapper", "{python} -u map.py"]),
        (".", ["-mapper", "{python} -m map"]),
        (".", ["-mapper", "map.py", "-file", "map.py"]),
        (".", ["-mapper", "sh -c 'cat | {python} map.py'"]),
        ("jobs", ["-mapper", "jobs/map.py", "-files", "jobs/map.py"]),
        ("jobs", ["-mapper", "jobs/map.py", "-file", "jobs/map.py"]),
        ("jobs", ["-mapper", "{python} jobs/map.py", "-file", "jobs/map.py"]),
        ("my jobs", ["-mapper", "'my jobs/map.py'"]),
        ("../x", ["-mapper", "../x/map.py"]),
        ("../x", ["-mapper", "{script}"]),
        ("../x", ["-mapper", "{script}", "-files", "{script}"]),
        ("../x", ["-mapper", "{python} {script}"]),
    ],
)
def test_a_script_that_a_command_names_runs_on_a_cluster(
    folder, words, here, scheduler, monkeypatch
):
    monkeypatch.chdir(write(here / "launch/in.txt", "fig\n").parent)
    script = os.path.normpath(project(here / "launch" / folder))
    words = [word.format(python=sys.executable, script=script) for word in words]
    words += [
        "-input",
        "in.txt",
        "-output",
        "out",
        "--scheduler",
        scheduler,
        "-Dmapred.map.tasks=1",
    ]
    assert main(["streaming", *words]) == 0
    assert parts("out") == {"part-00000": b"fig!\t\n"}


def test_an_absolute_script_runs_in_place_only_where_the_worker_has_the_same(here):
    script = write(here / "x/map.sh", "#!/bin/sh\ncat\n")
    words = ["sh", "-c", f"sh {script} | sort"]
    found = ScriptSearch([words]).scripts
    assert found.localized(words) == words
    script.write_text("an older version")
    assert found.localized(words) == ["sh", "-c", "sh ./x/map.sh | sort"]


def test_data_and_installed_programs_are_not_shipped(here):
    for name in ("stop.txt", "sort", "unused.py", "env/pyvenv.cfg"):
        write(here / name, "text\n")
    write(here / "env/bin/tool", "#!/bin/sh\n").chmod(0o755)
    write(here / "run.sh", "# unused.py\n$(dirname $0)/next.awk stop.txt | env/bin/tool\n")
    write(here / "next.awk", "")
    write(here / "program", "{ print }")
    commands = [["sort", "stop.txt"], [sys.executable], ["/bin/sh", "run.sh"], ["env/bin/tool"]]
    commands += [[shutil.which("ldd") or "ldd"], ["awk", "-f", "program"]]
    assert sorted(ScriptSearch(commands).scripts.contents) == ["next.awk", "program", "run.sh"]


def test_too_much_code_is_refused_with_the_remedy(streaming, here, monkeypatch):
    monkeypatch.setattr(scripts, "MAX_TOTAL_BYTES", 20)
    project(here)
    ran = streaming("-mapper map.py", "a\n")
    assert (ran.status, "Ship their folder with -files" in ran.err) == (1, True)


def test_a_compiled_program_runs_and_a_data_file_hides_no_program(streaming, here):
    shutil.copy(shutil.which("cat"), here / "copy")
    write(here / "uniq", "what an earlier experiment printed\n")
    assert streaming("-mapper ./copy -reducer uniq", "a\na\n").text == b"a\t\n"


def test_a_second_files_or_archives_option_adds_to_the_first(streaming, here):
    for name in "abcd":
        write(here / "far" / name / "word", f"{name}\n")
    shutil.make_archive("far/c", "zip", "far/c")
    shutil.make_archive("far/d", "tar", "far/d")
    words = "-files far/a/word#1 -files far/b/word#2 -archives far/c.zip#3 -archives far/d.tar#4"
    assert (
        streaming(f"{words} -mapper 'cat 1 2 3/word 4/word' --like-pipe", "").text
        == b"a\nb\nc\nd\n"
    )


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("stop.txt", "stop.txt"),
        ("en.stop", "$(echo en).stop"),
        ("lists/en/all.txt", "lists/*/*.txt"),
        ("jobs/en.stop", "$(dirname $0)/*.stop"),
        ("../stop.txt", "../stop.txt"),
        ("stop words", "'stop words'"),
    ],
)
def test_a_task_on_this_machine_finds_the_launch_folders_files(
    path, code, streaming, here, monkeypatch
):
    launch = write(here / "launch/jobs/keep.sh", KEEP.format(code)).parents[1]
    monkeypatch.chdir(launch)
    write(launch / path, "the\n")
    write(launch / "in", "fig\nthe\n")
    assert streaming("-input in -output ../out -mapper jobs/keep.sh").text == b"fig\t\n"


def test_a_task_cannot_change_the_users_files_or_another_tasks(streaming, here):
    mine = {"log": b"mine\n", "big": b"x" * 5 * 2**20, "notes/a": b"a\n", "old.dat": b"x" * 2**23}
    for name, content in mine.items():
        write(here / name, content)
    step = (
        "cat log; size=$(wc -c < big); echo $size | tee log big new notes/a old.d?t; rm -r notes\n"
    )
    write(here / "step.sh", step)
    ran = streaming("-mapper step.sh -reducer step.sh --like-pipe", "a\n")
    assert ran.text == b"mine\n5242880\n"
    assert {name: (here / name).read_bytes() for name in mine} == mine
    assert not (here / "new").exists()


@pytest.mark.parametrize(
    ("files", "size", "code"),
    [
        ([f"stop/{n}.txt" for n in range(600)], 1, "glob.glob('stop/*.txt')"),
        ([f"stop/{n}.txt" for n in range(2100)], 1, "glob.glob('stop/*.txt')"),
        (["stop_en.txt", *(f"{n}.png" for n in range(600))], 1, "['stop_%s.txt' % 'en']"),
        (["stop_en.txt"], 5 * 2**20, "['stop_%s.txt' % 'en']"),
    ],
)
def test_a_script_that_would_quietly_do_without_an_uncopied_file_fails(
    files, size, code, streaming, here
):
    for name in files:
        write(here / name, "x" * size)
    write(here / "map.py", f"import glob, os\nprint(any(map(os.path.exists, {code})))\n")
    ran = streaming(["-mapper", f"{sys.executable} map.py"], "")
    assert (ran.status, "looked for stop" in ran.err, "Ship it" in ran.err) == (1, True, True)
    assert streaming("-mapper cat", "a\n").text == b"a\t\n"


def test_a_folder_too_crowded_to_list_gives_what_is_mentioned_and_says_so(streaming, here):
    for number in range(launch_folder.MAX_LEFT_OUT + 1):
        write(here / f"{number}.dat", "")
    write(here / "stop.txt", "")
    ran = streaming("-mapper ls -cmdenv LIST=stop.txt --quiet", "")
    assert (ran.text, "tasks find only those" in ran.err) == (b"stop.txt\t\n", True)


def test_what_a_comment_or_a_message_names_is_not_shipped(streaming, here):
    write(here / "secret.sh", "PASSWORD=dummy\n")
    write(here / "map.py", '"""Start it with secret.sh"""\nUSAGE = "secret.sh"\nimport part\n')
    write(here / "part.py", "")
    write(here / "step.sh", "echo see secret.sh\ncat  # not secret.sh\n")
    ran = streaming(["-mapper", f"{sys.executable} map.py", "-reducer", "step.sh"], "")
    assert (ran.status, "Shipping also: map.py, part.py, step.sh\n" in ran.err) == (0, True)


def test_a_glob_fails_on_a_file_that_was_too_large_to_copy(streaming, here):
    write(here / "a.list", "a\n")
    write(here / "b.list", "b\n" * launch_folder.MAX_SMALL_BYTES)
    words = f"-mapper 'sh -c \"wc -l *.list\"' {ONCE}"
    ran = streaming(words, "")
    assert (ran.status, "b.list" in ran.err, "Ship it" in ran.err) == (1, True, True)
    assert streaming(f"{words} -files b.list", "").status == 0


def test_an_environment_in_the_launch_folder_is_used_where_it_is(streaming, here):
    write(here / "env/pyvenv.cfg", "")
    write(here / "env/bin/tool", '#!/bin/sh\ncd "$(dirname $0)"; pwd -P\n').chmod(0o755)
    assert streaming("-mapper env/bin/tool", "").text == f"{here.resolve()}/env/bin\t\n".encode()


def test_check_says_what_to_ship_and_then_the_job_runs_on_a_cluster(streaming, here, scheduler):
    # Without the first list the script fails. Without the second its result changes.
    write(here / "keep.sh", "set -e; cat a.txt > all; cat lists/b* >> all || :\ngrep -vxFf all\n")
    for name, word in {"a.txt": "the", "lists/b.txt": "of", "lists/c.txt": "", "d.txt": ""}.items():
        write(here / name, f"{word}\n")
    write(here / "in", "fig\nthe\nof\n")
    job = ["-input", "in", "-output", "out", "-mapper", "keep.sh", "-Dmapred.map.tasks=1"]
    job += ["-Dmapred.map.max.attempts=1", "-Dstream.non.zero.exit.is.failure=false"]
    before = names(here)
    ran = streaming([*job, "--check"])
    assert (ran.status, names(here)) == (1, before)
    assert "Add -files a.txt,lists/b.txt Tried" in " ".join(ran.out.split())
    job += ["-files", "a.txt,lists/b.txt"]
    assert streaming([*job, "--check"]).status == 0
    assert main(["streaming", *job, "--scheduler", scheduler]) == 0
    assert parts("out") == {"part-00000": b"fig\t\n"}


def test_a_cluster_does_not_see_the_launch_folder(here, scheduler, capfd):
    write(here / "stop.txt", "the\n")
    job = ["-input", "stop.txt", "-output", "out", "-mapper", "cat stop.txt"]
    assert main(["streaming", *job, "--scheduler", scheduler]) == 1
    assert "Ship it with -file" in capfd.readouterr().err


def test_check_notes_a_mentioned_file_that_the_sample_does_not_need(streaming, here):
    write(here / "rare.txt", "")
    write(here / "step.sh", "cat; test -e rare.txt; true\n")
    ran = streaming("-mapper step.sh --check", "a\n")
    assert (ran.status, "add -files rare.txt" in ran.out) == (0, True)
