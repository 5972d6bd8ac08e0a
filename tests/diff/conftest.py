import pytest

from tests.diff.server import Server


@pytest.fixture
def server():
    started = Server()
    yield started
    started.close()


@pytest.fixture(autouse=True)
def no_task_from_the_environment(monkeypatch):
    monkeypatch.delenv("TASK_DIR", raising=False)
