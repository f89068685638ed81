"""Running the command line inside the test's own process."""

from typing import NamedTuple

import pytest

from ogive.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def ogive(capsys, tmp_path, monkeypatch):
    """Run ``ogive`` with some arguments, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as end:
            main([str(each) for each in arguments])
        return Run(end.value.code, *capsys.readouterr())

    return run
