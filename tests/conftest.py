"""Settings and fixtures that every test shares."""

from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"


@pytest.fixture(scope="session")
def reference():
    """The folder of public data with right answers, which the project may not ship."""
    if not REFERENCE.is_dir():
        pytest.skip("the reference data is not at ../shared/reference, beside the project")
    return REFERENCE
