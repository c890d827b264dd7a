"""A large file is read again exactly when it may have changed."""

import os
import time
from unittest.mock import Mock

import pytest

from orchestrator.study import load_study
from tests.sweeps import TOY
from trainables import file_digest, hashing, known_digests


@pytest.fixture
def file(tmp_path):
    (tmp_path / "weights").write_bytes(bytes(hashing.MIN_REMEMBERED_BYTES))
    yield tmp_path / "weights"
    load_study([TOY])  # Forgets the file.


def test_a_file_that_was_just_written_is_not_remembered(file):
    file_digest(file)
    assert str(file) not in known_digests


def test_an_edit_is_seen_although_its_size_and_date_are_the_same(file, monkeypatch):
    monkeypatch.setattr(hashing, "SETTLED_NS", 0)
    before, status = file_digest(file), file.stat()
    assert known_digests[str(file)][1] == before
    time.sleep(0.02)
    file.write_bytes(b"1" * status.st_size)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file_digest(file) != before


def test_the_store_hands_digests_to_the_next_command(file, sweep, monkeypatch):
    monkeypatch.setattr(hashing, "SETTLED_NS", 0)
    arguments = [TOY, "count=2", "methods=plain", f"depends={file}"]
    sweep(*arguments, out="out")
    known_digests.clear()
    with monkeypatch.context() as patched:
        patched.setattr(hashing, "stream_digest", spy := Mock(wraps=hashing.stream_digest))
        assert "Everything was in the store" in sweep(*arguments, out="out").said
    assert str(file) not in [call.args[0].name for call in spy.call_args_list]
    file.write_bytes(b"1" * file.stat().st_size)
    assert sweep(*arguments).plan["trainings_to_run"] == 4
