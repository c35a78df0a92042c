import os

from hypothesis import HealthCheck, settings

# HYPOTHESIS_PROFILE=hunt tries many fresh examples instead of the same few.
settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "hunt", settings.get_profile("quick"), derandomize=False, max_examples=3000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
