import pytest
from click.testing import CliRunner

from ift.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs `ift` in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
