"""python -m orchestrator.store usage  [store=PATH]
python -m orchestrator.store follow [store=PATH]
python -m orchestrator.store free   [store=PATH] [keep_gb=N] [prepared=true] [kept=true]
python -m orchestrator.store merge  [store=PATH] from=PATH[,PATH] [conflicts=keep]

  usage   what the store holds, the disk that it takes, and the worker time that it cost
  follow  each running sweep's progress, workers, failures and provisional table, until all end
  free    remove checkpoints, the deepest first, until keep_gb are left (default 0). With
          prepared=true, remove prepared data too, and with kept=true the models of keep=final.
          No score is lost.
  merge   add what other stores have. If one gives a stage other scores, nothing is changed. With
          conflicts=keep, this store's stay, and only what does not rest on the other's is added.
"""

import shutil
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from orchestrator.cli import SUCCESS, read_options, run_command
from orchestrator.places import copy_of, is_s3, shared
from orchestrator.store import Store, merging
from orchestrator.store.contents import GB, LOGS, depth_of
from orchestrator.store.heartbeat import running
from orchestrator.wording import check_names, count, duration, size
from trainables import InputError, Settings, setting

MAX_CONFLICTS_NAMED = 20
CLEAR_SCREEN = "\033[H\033[J"
HOLDS = {
    "scores": "kept for good",
    "records": "kept for good",
    "predictions": "kept for good",
    "items": "kept for good",
    LOGS: "kept for good",
    "checkpoints": "`free` removes them",
    "progress": "of unfinished stages; `free` removes it",
    "prepared": "`free prepared=true` removes it",
}


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    store: str = setting(lambda: shared("store") or "store", "A folder or an S3 URL.")
    keep_gb: float = setting(0.0, "The checkpoints to keep.", ge=0)
    prepared: bool = setting(False, "Whether prepared data goes too.")
    kept: bool = setting(False, "Whether the models of keep=final go too.")
    from_: tuple[str, ...] = setting((), "The stores to merge into this one.")
    conflicts: Literal["stop", "keep"] = setting("stop", "What merge does where they disagree.")


def usage(store: Store, options: Options) -> None:
    print(store.location)
    for folder, remark in HOLDS.items():
        sizes = [
            entry.size for entry in store.files.entries(folder, True).values() if entry.is_file
        ]
        print(f"  {folder:<12}{size(sum(sizes)):>10}  {count(len(sizes), 'file'):<15}{remark}")
    keys, kept = sorted(store.recorded()), store.checkpoint_sizes()
    numbers, seconds, to_redo = Counter[str](), Counter[str](), 0.0
    for key, record in zip(keys, store.files.map(store.record, keys), strict=True):
        if record:
            kind = key.partition("-")[0]
            numbers[kind] += 1
            seconds[kind] += record["seconds"]
            if key in kept:
                to_redo += record["seconds"]
    print("Worker time, without scoring")
    for kind, number in numbers.items():
        print(f"  {kind:<12}{duration(seconds[kind]):>10}  {count(number, 'stage')}")
    print(f"The checkpoints that it holds took {duration(to_redo)} of that.")
    print(f"{count(len(running(store)), 'sweep')} running.")


def follow(store: Store, options: Options) -> None:
    """A terminal is drawn anew. A file gets only the paragraphs that have changed."""
    shown: list[str] = []
    while sweeps := running(store):
        paragraphs = []
        for _, sweep in sorted(sweeps.items()):
            text = f"{sweep.study} on {sweep.host} (process {sweep.process}): {sweep.progress}"
            paragraphs += text.split("\n\n")
        if changed := [paragraph for paragraph in paragraphs if paragraph not in shown]:
            if sys.stdout.isatty():
                print(CLEAR_SCREEN + "\n\n".join(paragraphs), flush=True)
            else:
                print(*changed, sep="\n", flush=True)
        shown = paragraphs
        time.sleep(2)
    print(f"No sweep is running on {store.location}.")


def free(store: Store, options: Options) -> None:
    sweeps = running(store).values()
    if sweeps and options.prepared:
        raise InputError("a sweep is running, and reads the prepared data; leave out prepared=true")
    sizes, needed = store.checkpoint_sizes(), {key for sweep in sweeps for key in sweep.needs}
    if options.kept:
        for name in store.files.entries("kept"):
            store.files.delete(f"kept/{name}")
    held, freed, kept = sum(sizes.values()), 0, store.kept() & sizes.keys()
    for key in sorted(sizes.keys() - needed - kept, key=depth_of, reverse=True):
        if held - freed > options.keep_gb * GB:
            store.evict(key)
            freed += sizes[key]
    print(f"Checkpoints: freed {size(freed)}, kept {size(held - freed)}.")
    if kept:
        print(f"{count(len(kept), 'model')} of keep=final stayed; kept=true removes them.")
    if sweeps:
        print("What the running sweeps need was kept.")
    elif not options.keep_gb:
        _empty(store, "progress")
    if options.prepared:
        _empty(store, "prepared")
        if is_s3(store.location):
            shutil.rmtree(copy_of(store.location), ignore_errors=True)
    print("Every score is kept.")


def merge(store: Store, options: Options) -> None:
    others = [Store(location) for location in options.from_]
    if not others:
        raise InputError("name the stores to add, as in from=PATH")
    for other in others:
        if not other.check():
            raise InputError(f"there is no store at {other.location}")
    stores = [store, *others] if store.check() else others
    disputes = []
    for one, other in combinations(stores, 2):
        for state, difference in merging.conflicts(one, other).items():
            disputes.append(f"  {state}: {difference} ({one.location}, {other.location})")
    if disputes:
        print(f"The stores disagree on {count(len(disputes), 'model')}:")
        print(*disputes[:MAX_CONFLICTS_NAMED], sep="\n")
        if len(disputes) > MAX_CONFLICTS_NAMED:
            print(f"  and {len(disputes) - MAX_CONFLICTS_NAMED:,} more")
        if options.conflicts == "stop":
            raise InputError(
                "nothing was merged. Another processor or library can change a result, and so can "
                "a program that ignores its seed. With conflicts=keep, the first store's scores "
                "stay, and what the other trained from those models is left out."
            )
    store.open_for_writing()
    if store.write_error:
        raise store.write_error
    for other in others:
        added = merging.merge(store, other)
        print(f"Added {count(added, 'stage')} from {other.location}.")


def _empty(store: Store, folder: str) -> None:
    freed = sum(entry.size for entry in store.files.entries(folder, True).values() if entry.is_file)
    # Files first: they are what marks a preparation's folder as whole.
    for name, entry in sorted(
        store.files.entries(folder).items(), key=lambda named: not named[1].is_file
    ):
        store.files.delete(f"{folder}/{name}", folder=not entry.is_file)
    print(f"{folder.capitalize()}: freed {size(freed)}.")


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command(_run, arguments or ["--help"], __doc__)


def _run(arguments: Sequence[str]) -> int:
    name, *settings = arguments
    commands = {"usage": usage, "follow": follow, "free": free, "merge": merge}
    check_names("command", [name], commands)
    options = read_options(Options, settings)
    store = Store(options.store)
    if not store.check() and name != "merge":
        raise InputError(f"there is no store at {store.location}; pass store=")
    commands[name](store, options)
    return SUCCESS


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
