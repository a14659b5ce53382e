"""What only a real process shows: pipes, signals, terminals and imports."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

import betahat as bh

BETAHAT = [sys.executable, "-m", "betahat"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


@pytest.fixture(autouse=True)
def model(folder):
    """Fitting here also compiles the kernels, so that the processes have nothing to announce."""
    fit = bh.ols("price ~ area", "homes.csv")
    fit.save("m.json")
    return fit


def test_help_loads_no_numerical_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "betahat", "fit", "--help"]
    ran = subprocess.run(arguments, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "polars", "matplotlib", "numba", "rich"}


def test_standard_input_serves_several_passes_in_any_locale(model):
    data = Path("homes.csv").read_bytes().replace(b"area", "面积".encode())
    ran = subprocess.run(
        [*BETAHAT, "fit", "-", "price ~ 面积", "--findings", "--json"],
        input=data,
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        check=True,
    )
    slope = json.loads(ran.stdout)["terms"][1]
    assert (slope["term"], slope["estimate"]) == ("面积", model.coef[0])


@posix_only
def test_a_closed_pipe_ends_the_command_quietly():
    Path("many.csv").write_text("area\n" + "100\n" * 100_000)
    arguments = [*BETAHAT, "predict", "m.json", "many.csv"]
    with subprocess.Popen(arguments, stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout.readline() == b"area,prediction\n"
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_line():
    with open("/dev/full", "w") as full:
        ran = subprocess.run([*BETAHAT, "--version"], stdout=full, stderr=PIPE, text=True)
    assert (ran.returncode, ran.stderr) == (2, "Error: No space left on device.\n")


@posix_only
def test_ctrl_c_ends_the_command_quietly_and_removes_its_copy_of_the_input(folder):
    (scratch := folder / "scratch").mkdir()
    with subprocess.Popen(
        [*BETAHAT, "fit", "-", "y ~ x"],
        stdin=PIPE,
        stderr=PIPE,
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job ignores it
    ) as process:
        process.stdin.write(b"1,2\n" * 500_000)  # more than a pipe holds, so the command is reading
        process.stdin.flush()
        assert list(scratch.iterdir())
        process.send_signal(signal.SIGINT)
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 130)
    assert list(scratch.iterdir()) == []


@posix_only
def test_long_work_shows_a_sign_of_life_on_a_terminal_and_then_clears_it():
    script = "from betahat.runtime.progress import waiting\nwith waiting(): input()"
    screen, terminal = os.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", script],
        stdin=PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(terminal)
        assert os.read(screen, 100).decode().startswith("\rWorking… ")
        process.communicate(b"\n")
        assert os.read(screen, 1000).endswith(b"\r\x1b[K\r")
    os.close(screen)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("betahat si", "simulate"),
        ("betahat fit --rep", "--report"),
        ("betahat fit --method l", "lasso"),
    ],
)
def test_completion(typed, offered):
    asked = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    environment = os.environ | asked | {"_BETAHAT_COMPLETE": "complete_bash"}
    assert subprocess.check_output(BETAHAT, env=environment, text=True).split() == [offered]


@pytest.mark.skipif(not os.path.exists("/dev/stdin"), reason="There is no name for standard input.")
def test_a_file_on_standard_input_is_not_replaced(folder):
    before = (folder / "homes.csv").read_bytes()
    command = [sys.executable, "-m", "betahat", "fit", "-", "price ~ area", "--rows", "homes.csv"]
    with (folder / "homes.csv").open() as given:
        ran = subprocess.run(command, stdin=given, capture_output=True, text=True)
    assert "is an input" in ran.stderr
    assert (folder / "homes.csv").read_bytes() == before
