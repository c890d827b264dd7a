"""The store's layout. A node's record is written last, and only a node with one counts as done."""

import copy
import gzip
import json
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestrator.places import absolute, copies, copy_of, is_s3
from orchestrator.store.files import SCRATCH, Files, StoreError, make_private
from trainables import InputError, ItemScore, Json, Prediction, digest

FORMAT = 1
GB = 10**9
LOGS = "stage-logs"
TENSORS, FILES = ".safetensors", ".tar"
"""The two kinds of checkpoint."""
FOLDERS = (
    *("checkpoints", "items", "kept", "opened", "predictions", "prepared", "progress"),
    *("records", "scores", LOGS, "studies", "superseded", "sweeps", "unrepeatable"),
)
OF_A_STAGE = ("checkpoints", "progress", LOGS, "predictions", "items", "scores", "records")
"""The folders whose files begin with a stage's key, in the order in which they are written."""
ABANDONED_AFTER = 2 * 24 * 3600  # seconds; younger scratch files may be another sweep's

StoredMetrics = Mapping[str, float | None]
"""None stands for a secondary metric that was NaN or infinite."""
Scores = dict[str, dict[str, StoredMetrics]]
"""Metrics by the state's key, then by the evaluation's."""


class Store:
    def __init__(self, location: str | Path, patience: float = 0) -> None:
        self.location = absolute(location)
        self.files = Files(self.location, patience)
        self.write_error: StoreError | None = None
        """Why it is only read, if it is. Nothing may then be computed."""

    def without_retries(self) -> "Store":
        store = copy.copy(self)
        store.files = replace(self.files, patience=0)
        return store

    def open_for_writing(self) -> None:
        """A store that cannot be written to may still hold all that a sweep needs."""
        if self.write_error:
            return
        exists = self.check()
        try:
            self.create()
            self.without_retries().try_writing()
        except (OSError, StoreError) as error:
            cause = getattr(error, "strerror", None) or error
            self.write_error = StoreError(f"cannot write to the store {self.location}: {cause}")
            if not exists:
                raise self.write_error from None
            self.files = replace(self.files, discards_writes=True)

    def try_writing(self) -> None:
        probe = f"{SCRATCH}/{uuid.uuid4().hex}.probe"
        self.files.write(probe, b"")
        self.files.delete(probe)

    def check(self) -> bool:
        """Whether it exists. Refuses what is something else, before eviction could touch it."""
        marker = self.without_retries().read_json("store.json")
        if isinstance(marker, dict) and marker.get("format") != FORMAT:
            raise InputError(f"{self.location} was written by a newer release; upgrade to open it")
        if marker is None and (
            Path(self.location).is_file() or self.files.entries("").keys() & {*FOLDERS, SCRATCH}
        ):
            raise InputError(f"{self.location} is not a store; pass store= another folder")
        return marker is not None

    def create(self) -> None:
        marker, store = json.dumps({"format": FORMAT}).encode(), self.without_retries()
        if is_s3(self.location):
            store.files.write("store.json", marker)
            return
        root = Path(self.location)
        root.mkdir(parents=True, exist_ok=True)
        if store.read_json("store.json") is None:
            (root / "store.json").write_bytes(marker)
        for folder in (*FOLDERS, SCRATCH):
            (root / folder).mkdir(exist_ok=True)
        for name, left in self.files.entries(SCRATCH).items():
            if time.time() - left.mtime_ns / 1e9 > ABANDONED_AFTER:
                self.files.delete(f"{SCRATCH}/{name}", folder=not left.is_file)

    def read_json(self, name: str) -> Json:
        """None if the file is absent or, as after a power cut, cut short."""
        content = self.files.read(name) or b""
        with suppress(EOFError, ValueError):
            return json.loads(gzip.decompress(content) if name.endswith(".gz") else content)
        return None

    def put_json(self, name: str, value: Json) -> None:
        content = json.dumps(value).encode()
        if name.endswith(".gz"):
            content = gzip.compress(content, compresslevel=4, mtime=0)  # 9 takes many times longer.
        self.files.write(name, content)

    def recorded(self) -> set[str]:
        return {name.removesuffix(".json") for name in self.files.names("records")}

    def record(self, key: str) -> Json:
        return self.read_json(f"records/{key}.json")

    def put_record(self, key: str, record: Json) -> None:
        self.put_json(f"records/{key}.json", record)

    def add_record(self, key: str, record: Json) -> None:
        """A record that is there stays, unless it was cut short: the first writer wins."""
        content = json.dumps(record).encode()
        if not self.files.write(f"records/{key}.json", content, False) and not self.record(key):
            self.put_record(key, record)

    def records(self, keys: Collection[str]) -> dict[str, Json]:
        """None stands for a record that was cut short."""
        return dict(zip(keys, self.files.map(self.record, keys), strict=True))

    def supersede(self, keys: Collection[str], folders: Sequence[str] = OF_A_STAGE) -> None:
        """Make these stages count as never done. Their results stay, under `superseded/`."""
        batch = uuid.uuid4().hex[:8]
        # A record goes last, so that an interruption leaves what is needed to begin again.
        for folder in folders:
            for name in self.files.names(folder):
                if name.partition(".")[0] not in keys:
                    continue
                if folder in ("checkpoints", "progress"):
                    self.files.delete(f"{folder}/{name}")
                else:
                    self.files.move(f"{folder}/{name}", f"superseded/{batch}.{folder}.{name}")

    def superseded(self) -> dict[str, str]:
        """The stage of each file that has been set aside."""
        return {name: name.split(".")[2] for name in self.files.names("superseded")}

    def unrepeatable(self) -> set[str]:
        """The scopes in which a stage has come out differently when it was computed again."""
        return set(self.files.names("unrepeatable"))

    def put_unrepeatable(self, scope: str) -> None:
        self.files.write(f"unrepeatable/{scope}", b"")

    def opened(self) -> dict[str, list[str]]:
        """For each scope that has run, the files that list what it used outside its keys."""
        return self._by_key("opened")

    def put_opened(self, scope: str, opened: Json) -> None:
        self.put_json(f"opened/{scope}.{digest(opened)[:12]}.json", opened)

    def all_prepared(self) -> set[str]:
        names = self.files.names("prepared")
        return {name.removesuffix(".whole") for name in names if name.endswith(".whole")}

    def prepared(self, key: str) -> Path:
        """A folder on this machine. From S3 it is fetched once, for all the machine's workers."""
        if not is_s3(self.location):
            return Path(self.location, "prepared", key)
        local = copy_of(self.location) / key
        whole = local.with_suffix(".whole")
        if not whole.exists():
            if self.files.read(f"prepared/{key}.whole") is None:
                raise FileNotFoundError(f"the store no longer holds {key}")
            self.files.download(f"prepared/{key}", local)
            whole.touch()
        return local

    def put_prepared(self, key: str, size: int, write: Callable[[Path], None]) -> None:
        if on_s3 := is_s3(self.location):
            make_private(copies())
        parent = copies() if on_s3 else Path(self.location, SCRATCH)
        # A mapped file on a full disk ends its process without an error.
        if shutil.disk_usage(parent).free < size:
            raise self.files.full()
        with tempfile.TemporaryDirectory(dir=parent) as scratch:
            folder = Path(scratch, key)
            folder.mkdir()
            write(folder)
            if on_s3:
                self.files.upload(folder, f"prepared/{key}")
            else:
                self.files.patiently(partial(_move, folder, self.prepared(key)))
        self.files.write(f"prepared/{key}.whole", b"")

    def checkpoint_sizes(self) -> dict[str, int]:
        return {
            name.rpartition(".")[0]: entry.size
            for name, entry in self.files.entries("checkpoints").items()
            if name.count("-") >= 2 and name.endswith((TENSORS, FILES))
        }

    def checkpoint(self, key: str) -> bytes | None:
        return self.files.read(f"checkpoints/{key}{TENSORS}")

    def on_this_machine(self, folder: str) -> Path:
        """One of its folders, for programs to write in. For S3 it is this machine's stand-in."""
        if not is_s3(self.location):
            return Path(self.location, folder)
        make_private(copies())
        local = copy_of(self.location) / folder
        local.mkdir(parents=True, exist_ok=True)
        return local

    def kept(self) -> set[str]:
        """The checkpoints that sweeps with `keep=final` asked to be spared."""
        lists = (self.read_json(f"kept/{name}") or () for name in self.files.names("kept"))
        return {key for keys in lists for key in keys}

    def keep(self, keys: Collection[str]) -> None:
        self.put_json(f"kept/{digest(sorted(keys))}.json", sorted(keys))

    def evict(self, key: str) -> None:
        for suffix in (TENSORS, FILES):
            self.files.delete(f"checkpoints/{key}{suffix}")

    def score_files(self) -> dict[str, list[str]]:
        """By the state's key."""
        return self._by_key("scores")

    def scores(
        self, states: Collection[str], files: Mapping[str, list[str]] | None = None
    ) -> Scores:
        """`files` are `score_files`, if those are at hand."""
        files = self.score_files() if files is None else files
        state_of = {name: state for state in states for name in files.get(state, ())}
        found: Scores = {}
        for name, scores in zip(state_of, self.files.map(self.read_json, state_of), strict=True):
            found.setdefault(state_of[name], {}).update(scores or {})
        return found

    def put_scores(self, state: str, scores: dict[str, StoredMetrics]) -> None:
        self.put_json(scores_file(state, scores), scores)

    def predictions(self, state: str, evaluation: str) -> list[Prediction]:
        return self.read_json(f"predictions/{state}.{evaluation}.json.gz") or []

    def put_predictions(self, state: str, evaluation: str, predictions: list[Prediction]) -> None:
        self.put_json(f"predictions/{state}.{evaluation}.json.gz", predictions)

    def item_files(self) -> dict[str, list[str]]:
        """The files that hold item scores, by the state's key."""
        return self._by_key("items")

    def items(self, name: str) -> dict[str, dict[str, Json]]:
        """By evaluation, the columns of `ItemScore` that are not empty."""
        return self.read_json(name) or {}

    def put_items(self, state: str, items: Mapping[str, Sequence[ItemScore]]) -> None:
        columns = {evaluation: _item_columns(scores) for evaluation, scores in items.items()}
        self.put_json(f"items/{state}.{digest(sorted(items))[:12]}.json.gz", columns)

    def _by_key(self, folder: str) -> dict[str, list[str]]:
        """A folder's files, by the key or the scope that their names begin with."""
        found: dict[str, list[str]] = {}
        for name in self.files.names(folder):
            found.setdefault(name.partition(".")[0], []).append(f"{folder}/{name}")
        return found


def scores_file(state: str, evaluations: Collection[str]) -> str:
    """One file for all that was scored together keeps a large store quick to list."""
    return f"scores/{state}.{digest(sorted(evaluations))[:12]}.json"


def _item_columns(scores: Sequence[ItemScore]) -> dict[str, Json]:
    def rounded(values: Iterable[float]) -> list[float]:
        return [float(f"{value:.6g}") for value in values]

    columns: dict[str, Json] = {"value": rounded(score.value for score in scores)}
    for name in ("item", "group"):
        if any(getattr(score, name) for score in scores):
            columns[name] = [getattr(score, name) for score in scores]
    if others := [score.others for score in scores if score.others]:
        columns["others"] = {metric: rounded(row[metric] for row in others) for metric in others[0]}
    return columns


def _move(folder: Path, target: Path) -> None:
    try:
        folder.rename(target)
    except OSError:
        if not target.is_dir():  # Otherwise the same files are there already.
            raise


def depth_of(key: str) -> int:
    """How many tasks a stage's state has learned, from a key such as `fit-2-isic-90c1...`."""
    return int(key.split("-")[1])
