"""The command line under unusual outputs and endings."""

import io
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout

import pytest

from ogive.cli import main
from tests.tables.loans import loans

PROGRAM = [sys.executable, "-m", "ogive"]


@pytest.fixture
def fitted(ogive):
    loans().rename({"rate": "oranı"}).write_csv("loans.csv")
    assert ogive("fit", "loans.csv", "-t", "status", "-o", "model.json").status == 0


@pytest.mark.usefixtures("fitted")
@pytest.mark.parametrize(
    "command",
    [
        "fit loans.csv -t status",
        "predict model.json loans.csv",
        "export model.json",
        "evaluate model.json loans.csv --json",
    ],
)
def test_standard_output_may_be_text_alone(ogive, command):
    with redirect_stdout(text := io.StringIO()), pytest.raises(SystemExit):
        main(command.split())
    assert text.getvalue() == ogive(*command.split()).out


@pytest.mark.usefixtures("fitted")
def test_csv_is_utf8_on_any_terminal():
    with (
        redirect_stdout(terminal := io.TextIOWrapper(io.BytesIO(), "ascii")),
        pytest.raises(SystemExit),
    ):
        main(["infer", "loans.csv", "status ~ oranı", "--positive", "bad", "--format", "csv"])
    assert "oranı".encode() in terminal.buffer.getvalue()


@pytest.mark.usefixtures("fitted")
def test_a_hang_up_leaves_no_draft(tmp_path):
    command = [*PROGRAM, "predict", "model.json", "-", "--memory", "1MB", "-o", "out.csv"]
    reset = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stdin=subprocess.PIPE, preexec_fn=reset) as process:
        while not list(tmp_path.glob(".ogive-*")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 128 + signal.SIGHUP
    assert sorted(path.name for path in tmp_path.iterdir()) == ["loans.csv", "model.json"]


@pytest.mark.usefixtures("fitted")
def test_a_full_disk_is_one_message():
    command = [*PROGRAM, "predict", "model.json", "loans.csv", "-o", "out.parquet"]
    run = subprocess.run(
        ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *command], capture_output=True
    )
    assert run.returncode == 1 and run.stderr.startswith(b"error: Cannot write out.parquet")


def test_a_rare_event_and_a_flag_are_shown_as_a_reader_needs(ogive, tmp_path):
    rows = [f"{int(n % 25 == 0)},{n * 7919 % 90_000},{int(n % 50 in (0, 7))}" for n in range(2000)]
    (tmp_path / "a.csv").write_text("flag,income,y\n" + "\n".join(rows))
    out = ogive("fit", "a.csv", "-t", "y", "--lambda", 30, "--report", "a.html").out
    assert "flag, per" not in out and "income, per 10,000" in out
    assert out.index("Cautions") < out.index("Largest effects")
    tiles = (tmp_path / "a.html").read_text().split('class="tiles"')[1].split("<section>")[0]
    assert "Average precision" in tiles and "Accuracy" not in tiles
