import pytest
from PIL import Image

from trainables.vqa.data.dataset import read_dataset
from trainables.vqa.data.source import Source


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes under `tmp_path`; given neither, an image that no other is like."""
    shades = iter(range(0, 256, 5))

    def write(name, content=None):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", (8, 6), (next(shades), 0, 0)).save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(tmp_path):
    """Reads `tmp_path` as the data set `d`, setting nothing aside unless asked to."""

    def read(format="table", seed=0, **settings):
        uncut = {"val_fraction": 0} | ({"test_fraction": 0} if format == "table" else {})
        return read_dataset("d", Source(format=format, **uncut | settings), tmp_path, seed)

    return read
