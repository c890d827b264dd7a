import pytest

from tests.cluster.plain_ray import ray_cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A head and two machines, on test hosts."""
    with ray_cluster(tmp_path_factory.mktemp("lab")) as cluster:
        cluster.join("one")
        cluster.join("two")
        yield cluster
