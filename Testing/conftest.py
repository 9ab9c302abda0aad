import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    """Tests that read real scans are an extra: they run when LEVELSEG_SCANS names the scans' folder."""
    if "LEVELSEG_SCANS" not in os.environ:
        extra = [item for item in items if "scans" in item.fixturenames]
        config.hook.pytest_deselected(items=extra)
        items[:] = [item for item in items if "scans" not in item.fixturenames]


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("LEVELSEG_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def scans():
    return Path(os.environ["LEVELSEG_SCANS"])
