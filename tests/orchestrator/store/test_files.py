import io
import os
import tarfile

import pytest

from orchestrator.store.files import extract, make_private


def unpack(target, name, **fields):
    member, file = tarfile.TarInfo(name), io.BytesIO()
    for field, value in fields.items():
        setattr(member, field, value)
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(member)
    file.seek(0)
    with tarfile.open(fileobj=file) as archive:
        extract(archive, target)


def test_an_extracted_file_is_this_users_and_keeps_its_time(tmp_path):
    unpack(tmp_path, "./a/..run.sh", mode=0o4577, uid=12345, mtime=1000)
    found = (tmp_path / "a" / "..run.sh").stat()
    assert (found.st_mode & 0o7777, found.st_uid, found.st_mtime) == (0o755, os.getuid(), 1000)


def test_an_archive_writes_nothing_outside_its_folder(tmp_path):
    link = {"type": tarfile.SYMTYPE, "linkname": ".."}
    for name, fields in [("a/../../b", {}), (f"{tmp_path}/b", {}), ("b", link)]:
        with pytest.raises(tarfile.TarError):
            unpack(tmp_path / "target", name, **fields)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_was_open_to_others_becomes_private(tmp_path):
    tmp_path.chmod(0o755)
    make_private(tmp_path)
    assert tmp_path.stat().st_mode & 0o777 == 0o700
