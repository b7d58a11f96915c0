"""Behaviour that needs a real process: terminals, pipes, signals and a full disk."""

import os
import pty
import re
import resource
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest

COMMAND = [sys.executable, "-m", "circlenet"]


def run_on_terminal(*arguments, **environment):
    controller_fd, terminal_fd = pty.openpty()
    environment = os.environ | {"TERM": "xterm"} | environment
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=terminal_fd, stderr=terminal_fd, env=environment
    ):
        os.close(terminal_fd)
        output = b""
        with suppress(OSError):  # Linux raises EIO once the child's side is closed
            while chunk := os.read(controller_fd, 65536):
                output += chunk
    os.close(controller_fd)
    return output.decode().replace("\r\n", "\n")


def test_terminal_shows_preview(write):
    write("f.csv", "".join(f"{follower},12345\n" for follower in range(1500)))
    output = run_on_terminal("followers", "f.csv", "-q", NO_COLOR="1")
    assert re.search(r"\n *12345 +1,500\n", output)
    assert "... and 1,481 more rows. Save them all with -o FILE" in output
    assert not re.search(r"\x1b\[[0-9;]*3[0-9]m", output)


@pytest.mark.parametrize("format", [[], ["--format", "csv"], ["--format", "table"]])
def test_terminal_output_neutralizes_markup_and_control_codes(write, format):
    write("p.csv", "id,name,hobby\n1,[bold]x,go\n2,\x1b[2Jboo,go\n")
    output = run_on_terminal("with-hobby", "p.csv", "--hobby", "go", *format)
    assert "[bold]x" in output
    assert "\ufffd[2Jboo" in output


def test_closed_pipe_exits_without_error(sample):
    command = [*COMMAND, "common-friends", sample, "--all-pairs", "-q"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"a,b,count,common\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.fixture
def long_job(write):
    """The command line of `suggest` on a complete bipartite graph, which no pruning shortens."""
    write("out/result.csv", "earlier")
    sides = pl.select(source=pl.int_range(1000)), pl.select(target=pl.int_range(1000, 5000))
    sides[0].join(sides[1], how="cross").write_csv("dense.csv")
    return [*COMMAND, "suggest", "dense.csv", "-o", "out/result.csv"]


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL]
)
def test_signal_preserves_previous_output(long_job, signal_number):
    with subprocess.Popen([*long_job, "-q"], stderr=subprocess.PIPE) as process:
        while not any(path.stat().st_size for path in Path("out").glob(".*")):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal_number)
        assert process.stderr.read() == b""
    assert Path("out/result.csv").read_text() == "earlier"
    if signal_number != signal.SIGKILL:
        assert (process.returncode, os.listdir("out")) == (128 + signal_number, ["result.csv"])


def test_terminal_shows_progress_of_long_job(long_job):
    controller_fd, terminal_fd = pty.openpty()
    with subprocess.Popen(
        long_job, stderr=terminal_fd, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal_fd)
        output = b""
        while not re.search(rb"Finding suggestions.*%.*\d:\d\d:\d\d", output):
            output += os.read(controller_fd, 65536)
        process.terminate()
    os.close(controller_fd)


def test_full_disk_preserves_previous_output(sample, write):
    write("out/pairs.csv", "earlier")
    process = subprocess.run(
        [*COMMAND, "followers", sample, "-q", "-o", "out/pairs.csv"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stderr) == (
        1,
        "Error: out/pairs.csv cannot be written: File too large.\n",
    )
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {
        "pairs.csv": "earlier"
    }


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [
        (["--help"], {"polars", "numpy"}),
        (["followers", "f.csv"], {"numba", "pyspark", "pyarrow", "rich", "deltalake"}),
    ],
)
def test_heavy_imports_are_lazy(write, arguments, forbidden_modules):
    write("f.csv", "1,2\n")
    command = [sys.executable, "-X", "importtime", "-m", "circlenet", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported_modules = set(re.findall(r"\| +(\w+)$", imports, re.MULTILINE))
    assert "click" in imported_modules
    assert not imported_modules & forbidden_modules


def test_command_prints_version_and_completions():
    assert run_on_terminal("--version").startswith("circlenet 0.")
    completion_environment = {
        "_CIRCLENET_COMPLETE": "bash_complete",
        "COMP_WORDS": "circlenet fo",
        "COMP_CWORD": "1",
    }
    assert run_on_terminal(**completion_environment) == "plain,followers\n"


def run_in_shell(line, **environment):
    """Run `line` in Bash, with `circlenet` defined. Returns the exit status and stderr."""
    script = f'set -o pipefail; circlenet() {{ {shlex.join(COMMAND)} "$@"; }}; {line}'
    process = subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True, env=os.environ | environment
    )
    return process.returncode, process.stderr


@pytest.mark.parametrize("stderr", ["2>&1 | true", "2>/dev/full", "2>&-", ">&- 2>&-"])
def test_unwritable_stderr_does_not_fail_run(write, stderr):
    write("f.csv", "1,2\n")
    assert run_in_shell(f"circlenet report f.csv -o out --no-html {stderr}") == (0, "")
    assert Path("out/followers.csv").read_text() == "id,nickname,followers\n2,,1\n1,,0\n"
    assert run_in_shell(f"circlenet followers --bogus {stderr}") == (2, "")


def test_unwritable_stdout_is_reported(write):
    write("f.csv", "1,2\n")
    assert run_in_shell("circlenet followers f.csv -q >&-") == (
        1,
        "Error: Standard output is closed. Give -o FILE.\n",
    )
    assert run_in_shell("circlenet followers f.csv -q >/dev/full") == (
        1,
        "Error: Standard output cannot be written: No space left on device.\n",
    )
    assert run_in_shell("circlenet job TaskA f.csv a >&- 2>&-")[0] == 0
    assert run_in_shell("circlenet followers - -q <&-")[1].startswith(
        "Error: Standard input is closed"
    )


def test_check_fails_on_bad_rows_despite_closed_pipe(write):
    write("f.csv", "1,2\n3\n")
    assert run_in_shell("circlenet check f.csv -q | true")[0] == 1


def test_full_temporary_directory_is_named_in_error(write, tmp_path):
    write("f.csv", "1,2\n" * 5000)
    status, err = run_in_shell("ulimit -f 1; circlenet followers - <f.csv", TMPDIR=str(tmp_path))
    assert (status, f"standard input cannot be copied to {tmp_path}" in err) == (1, True)


def test_full_kernel_cache_does_not_fail_run(write):
    write("f.csv", "1,2\n")
    line = "ulimit -f 4; circlenet common-friends f.csv --counts-only -q"
    assert run_in_shell(line, NUMBA_CACHE_DIR="cache") == (0, "")


def test_terminal_output_replaces_unencodable_characters(write):
    write("p.csv", "id,name,hobby\n1,李雷,go\n")
    for format in ([], ["--format", "csv"]):
        arguments = ["with-hobby", "p.csv", "--hobby", "go", "-q", *format]
        assert re.search(r"1\W+\?\?", run_on_terminal(*arguments, PYTHONIOENCODING="cp1252"))


@pytest.mark.parametrize("module", ["click", "polars", "numpy", "xopen"])
def test_sigint_during_import_exits_cleanly(long_job, module):
    code = f"""
import os, runpy, signal, sys
class Interrupter:
    def find_spec(self, name, *_):
        if name == {module!r}:
            os.kill(os.getpid(), signal.SIGINT)
sys.meta_path.insert(0, Interrupter())
runpy.run_module("circlenet", run_name="__main__")
"""
    command = [sys.executable, "-c", code, *long_job[len(COMMAND) :], "-q"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (process.returncode, process.stderr, os.listdir("out")) == (130, "", ["result.csv"])


@pytest.mark.parametrize("method_name", ["parse_args", "__enter__", "invoke", "__exit__"])
def test_sigint_in_click_method_exits_cleanly(write, method_name):
    write("f.csv", "1,2\n")
    code = f"""
import runpy, signal, sys
def send_interrupt(frame, event, _):
    if frame.f_globals["__name__"] == "click.core" and frame.f_code.co_name == {method_name!r}:
        signal.raise_signal(signal.SIGINT)
sys.settrace(send_interrupt)
runpy.run_module("circlenet", run_name="__main__")
"""
    command = [sys.executable, "-c", code, "followers", "f.csv", "-q"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (process.returncode, process.stderr) == (130, "")
