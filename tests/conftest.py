import os

import pytest
from hypothesis import HealthCheck, settings

from toyfast import _core

# This holds torch, but not toyfast, to one thread. On tiny models more only wait for each other.
os.environ["MKL_NUM_THREADS"] = "1"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=_core.available_isas())
def isa(request, monkeypatch):
    """Runs a test once for each instruction set of this machine."""
    monkeypatch.setenv("TOYFAST_ISA", request.param)
    return request.param
