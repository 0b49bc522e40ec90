import pytest
from hypothesis import HealthCheck, settings

from tests.commands import Commands

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def commands(tmp_path):
    """Runs `lossyloop` in an empty folder, and ends whatever a test leaves running."""
    runner = Commands(tmp_path)
    yield runner
    runner.close()
