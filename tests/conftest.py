import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import acir
from acir.cli.main import commands
from tests import models

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACIR_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def corpus():
    folder = Path(os.environ.get("ACIR_CORPUS", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"there is no corpus at {folder}; set ACIR_CORPUS")
    return folder


@pytest.fixture(scope="session")
def compiled():
    """`acir.compile`, for the tests of queries."""
    return acir.compile


@pytest.fixture(scope="session")
def n1(compiled):
    return compiled(models.n1())


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in a folder that holds car.bif and n1.bif, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    Path("car.bif").write_bytes(acir.example_path().read_bytes())
    Path("n1.bif").write_text(models.N1_BIF)

    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(commands, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
