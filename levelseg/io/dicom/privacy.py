"""The DICOM libraries quote header values in warnings, logs and exceptions. None of those may reach a user."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pydicom import config


@contextmanager
def quiet() -> Iterator[None]:
    """Silence pydicom and highdicom, and let them accept the slightly invalid values that scanners write."""
    with ExitStack() as restore, warnings.catch_warnings(action="ignore"), config.disable_value_validation():
        for logger in map(logging.getLogger, ("pydicom", "highdicom")):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield
