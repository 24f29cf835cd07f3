import pytest
from typer.testing import CliRunner

from inhouse.runtime.cli.arguments import app


@pytest.fixture
def command(in_process, monkeypatch):
    """Give a function that runs a command in the project, and returns its standard output."""
    monkeypatch.chdir(in_process.project)

    def command(*words):
        done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    return command
