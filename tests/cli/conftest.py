import pytest
from support.command import Command
from support.server import ChatServer


@pytest.fixture
def server():
    with ChatServer() as server:
        yield server


@pytest.fixture
def smolith(tmp_path, server):
    return Command(tmp_path, server)
