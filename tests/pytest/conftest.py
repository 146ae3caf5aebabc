import os
import sysconfig

import pytest
from hypothesis import HealthCheck, settings

from xdsl_streamhal import upstream

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
upstream.install()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAMHAL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
