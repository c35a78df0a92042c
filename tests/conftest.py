import logging
import os
import sys

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

# Hypothesis also draws the constants of whichever project modules are imported, so that a test's
# examples would depend on the tests before it and on every edit. No setting turns this off.
providers.is_local_module_file = lambda path: False

# HYPOTHESIS_PROFILE=hunt tries many fresh examples instead of the same few.
settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "hunt", settings.get_profile("quick"), derandomize=False, max_examples=3000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def undo_the_commands_quiet(monkeypatch):
    """The command silences libraries for the rest of its process, which here is the tests' own."""
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    yield
    logging.disable(logging.NOTSET)
