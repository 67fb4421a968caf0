import shlex

import pytest
from typer.testing import CliRunner

from knowtrace.cli.app import app

MODEL_R = "skill,prior,learn,guess,slip\n*,0.3,0.2,0.2,0.1\n"


@pytest.fixture
def knowtrace(tmp_path, monkeypatch):
    """Runs a command line in a folder with `log.csv` and the parameters `r.csv`, expecting `status`."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    (tmp_path / "r.csv").write_text(MODEL_R)
    run("simulate -o log.csv --learners 15 --skills 2 --items 4")
    return run
