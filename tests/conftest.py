import os
import re
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from hloviz_core.cache import SWITCH
from hloviz_core.guessing import NO_FALLBACK

os.environ[NO_FALLBACK] = "1"  # a guess that fails raises, here and in child processes
os.environ[SWITCH] = "off"  # the user's own cache is neither read nor filled

pytest.register_assert_rewrite("support")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


_CALLS_XLA = re.compile(r"\b(real|faulty)_dump\b|mark\.xla|support\.xla|import jax|jaxlib")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks each test in a file that calls jaxlib, so that `-m xla` misses none."""
    calls_xla = cache(lambda path: _CALLS_XLA.search(path.read_text(encoding="utf-8")))
    for item in items:
        if calls_xla(item.path):
            item.add_marker("xla")
