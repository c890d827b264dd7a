"""Pretrained models, named by their place on the Hugging Face hub or by a folder.

A model is copied into the store under a fingerprint of its files. So its name and place are in no
key, other weights under the same name are never mistaken for it, and no worker needs the hub.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from itertools import product
from pathlib import Path
from typing import Any

from trainables.hashing import digest, file_digest
from trainables.interface import Preparation, Stage
from trainables.lazy import Tensor, torch, transformers
from trainables.settings import InputError

DESCRIPTIONS = ["*.json", "*.txt", "*.model"]
WEIGHTS = ["*.safetensors", "*.bin"]
OPEN_CLIP, TOWER = "open_clip_config.json", "text_tower"


def check_libraries(*others: str) -> None:
    """Refuse to go on without transformers 5.20 and the `others`.

    The engine leaves a user's own versions alone, so only the built-in models call this.
    """
    remedy = 'install this package with its extra: pip install ".[models]"'
    for name in ("transformers", *others):
        try:
            version(name)
        except PackageNotFoundError:
            raise InputError(f"this model needs {name}; {remedy}") from None
    found = version("transformers")
    if [*map(int, found.split(".")[:2])] < [5, 20]:
        raise InputError(f"the built-in models need transformers 5.20, not {found}; {remedy}")


def backbone(role: str, name: str) -> Preparation:
    """The preparation that copies into the store the model that `model.<role>` names."""
    check_libraries()
    folder = model_folder(name, f"model.{role}").absolute()
    check = partial(check_libraries, *(("open_clip_torch", "timm") if is_open_clip(folder) else ()))
    check()
    fingerprint = model_digest(folder)
    return Preparation(
        f"model/{role}",
        fingerprint,
        partial(_copy, role, folder, _tower_config(folder), fingerprint),
        size=sum(file.stat().st_size for file in model_files(folder)),
        on_driver=True,
        check=check,
    )


@cache
def model_folder(name: str, setting: str) -> Path:
    """The model's files. The hub is asked only for a model that is neither a folder nor cached."""
    remedy = f"Copy the model's files to a folder and pass {setting}=/that/folder."
    try:
        folder = Path(name).expanduser()
        folder = folder if folder.is_dir() else _from_hub(name, WEIGHTS)
        # open_clip asks the hub for its text tower's description each time, unless that is cached.
        tower = text_tower(folder)
        if tower and not Path(tower).is_dir():
            name, remedy = tower, "It describes the text tower; docs/ecsa.md says how to copy it."
            _from_hub(tower, ["config.json"])
    except Exception as error:  # The hub's errors share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"'{name}' is not a folder and could not be fetched: {cause}\n{remedy}"
        ) from None
    if not _weights(folder):
        raise InputError(f"{folder} holds no .safetensors or .bin weights. {remedy}")
    return folder


def load_pretrained(model_class: Any, folder: Path, **options: Any) -> Any:
    """A transformers model from a folder, frozen and in eval mode."""
    quieten()
    # A warm worker loads once, and loading may draw random numbers that a later stage would miss.
    with torch.random.fork_rng(devices=[]):
        return model_class.from_pretrained(folder, **options).eval().requires_grad_(False)


def quieten() -> None:
    """Stop transformers from printing warnings and progress bars."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def masked_mean(vectors: Tensor, mask: Tensor) -> Tensor:
    """The mean of each sequence's vectors, where the mask is true."""
    return (vectors.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def model_files(folder: Path) -> list[Path]:
    """The weights, the configuration and the tokenizer."""
    return [file for pattern in DESCRIPTIONS for file in folder.glob(pattern)] + _weights(folder)


def model_digest(folder: Path) -> str:
    return digest({file.name: file_digest(file) for file in model_files(folder)})


def is_open_clip(folder: Path) -> bool:
    return (folder / OPEN_CLIP).is_file()


def text_tower(folder: Path) -> str | None:
    """The hub's name for an open_clip model's text encoder, if that is a model of its own."""
    if not is_open_clip(folder):
        return None
    return json.loads((folder / OPEN_CLIP).read_bytes())["model_cfg"]["text_cfg"].get(
        "hf_model_name"
    )


@contextmanager
def with_own_tower(folder: Path) -> Iterator[Path]:
    """A stored open_clip model, which names its copy of the text tower's description.

    open_clip would otherwise ask the hub for that, on every machine that loads the model.
    """
    if not (folder / TOWER).is_dir():
        yield folder
        return
    config = json.loads((folder / OPEN_CLIP).read_bytes())
    config["model_cfg"]["text_cfg"]["hf_model_name"] = str(folder.absolute() / TOWER)
    with tempfile.TemporaryDirectory() as view:
        for file in folder.absolute().iterdir():
            if file.name != OPEN_CLIP:
                Path(view, file.name).symlink_to(file)
        Path(view, OPEN_CLIP).write_text(json.dumps(config))
        yield Path(view)


def _weights(folder: Path) -> list[Path]:
    """The files of weights, in the first format that the folder has."""
    return next(filter(None, (list(folder.glob(pattern)) for pattern in WEIGHTS)), [])


def _from_hub(name: str, choices: Sequence[str]) -> Path:
    """The descriptions and the first of `choices` that the model has, from the cache if there."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download

    for cached, pattern in product((True, False), choices):
        # Without the patterns, the client calls a cached copy incomplete for lack of its README.
        patterns = [*DESCRIPTIONS, pattern]
        with suppress(OSError, ValueError) if cached else nullcontext():
            folder = Path(snapshot_download(name, local_files_only=cached, allow_patterns=patterns))
            if any(folder.glob(pattern)):
                return folder
    raise FileNotFoundError(f"it has no {' or '.join(choices)}")


def _tower_config(folder: Path) -> Path | None:
    tower = text_tower(folder)
    if not tower:
        return None
    source = Path(tower) if Path(tower).is_dir() else _from_hub(tower, ["config.json"])
    return source.absolute() / "config.json"


def _copy(
    role: str, source: Path, tower: Path | None, fingerprint: str, stage: Stage, folder: Path
) -> None:
    for file in model_files(source):
        shutil.copyfile(file, folder / file.name)
    if model_digest(folder) != fingerprint:
        raise InputError(f"model.{role}: {source} holds other files than the plan saw.")
    if tower:
        (folder / TOWER).mkdir()
        shutil.copyfile(tower, folder / TOWER / tower.name)
