import shlex

import numpy as np
import pytest
from cli.files import volume
from click.testing import CliRunner

from tensorzip.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test works in a folder of its own, which holds scan.npy."""
    monkeypatch.chdir(tmp_path)
    np.save("scan.npy", volume())
    return tmp_path


@pytest.fixture
def run():
    """Run a command line in this process, and check its exit status."""

    def run(line, status=0, input=None):
        words = shlex.split(line) if isinstance(line, str) else line
        result = CliRunner().invoke(main, words, input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert "unexpected" not in result.stderr
        return result

    return run
