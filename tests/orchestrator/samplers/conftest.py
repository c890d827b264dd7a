import pytest

from orchestrator.store import Store
from tests.orchestrator.samplers.driving import Bench


@pytest.fixture
def bench(tmp_path):
    store = Store(str(tmp_path / "bench"))
    store.open_for_writing()
    return Bench(store)
