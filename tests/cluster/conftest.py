import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "scripts"))

from drills import servers  # noqa: E402


@pytest.fixture(scope="module")
def database():
    servers.forget_own_servers()
    try:
        with servers.Postgres() as started:
            yield started
    except servers.NotInstalled as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def address():
    pytest.importorskip("temporalio")
    servers.forget_own_servers()
    try:
        with servers.temporal() as started:
            yield started
    except servers.NotInstalled as error:
        pytest.skip(str(error))
