"""Which errors are the user's to put right, and which are bugs."""

import errno
from pathlib import Path

import pytest

from orchestrator.cli import run_command
from orchestrator.sweep import main
from tests.sweeps import TOY


@pytest.mark.parametrize(
    "argument",
    [
        *("out=file", "out=file/below", "out=loop/below", "out=dangling", f"out={'x' * 300}"),
        *("store=file", "store=file/below", "store=loop", f"store={'x' * 300}"),
        *("study=folder.yaml", f"study={'x' * 300}.yaml", "study=loop.yaml"),
        *("cluster=absent.yaml", "cluster=folder.yaml", "depends=absent", "metrics=absent.py:f"),
    ],
    ids=lambda argument: argument[:20],
)
def test_an_unusable_path_is_named(tmp_path, monkeypatch, capsys, argument):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    Path("folder.yaml").mkdir()
    for link, target in {"loop": "loop", "loop.yaml": "loop.yaml", "dangling": "a/b"}.items():
        Path(link).symlink_to(target)
    assert main([TOY, argument]) == 2
    assert argument.partition("=")[2][:6] in capsys.readouterr().err


def test_a_refusal_by_the_system_has_no_traceback(capsys):
    def command(arguments):
        raise PermissionError(errno.EACCES, "Permission denied", "data/a.png")

    assert run_command(command, []) == 2
    assert "Permission denied: 'data/a.png'" in capsys.readouterr().err


def test_a_bug_shows(tmp_path):
    with pytest.raises(FileNotFoundError):
        run_command(lambda arguments: (tmp_path / "template.html").read_text(), [])
