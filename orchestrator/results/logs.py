"""The stages' logs and failures.txt. The logs are links to the store's where that can be."""

import shutil
from collections.abc import Collection
from pathlib import Path
from typing import IO

from orchestrator.results.outcomes import ExecutionSummary
from orchestrator.store import Store
from orchestrator.store.contents import LOGS


def write_logs(out: Path, keys: Collection[str], summary: ExecutionSummary, store: Store) -> None:
    """Those of these stages and of the failed ones. A stage that printed nothing has none."""
    failed = {node.log_name for failure in summary.failures.values() for node in failure.nodes}

    def fetch(name: str) -> None:
        def copy(stored: IO[bytes]) -> None:
            with (out / LOGS / name).open("wb") as file:
                shutil.copyfileobj(stored, file)

        (out / LOGS).mkdir(exist_ok=True)
        (out / LOGS / name).unlink(missing_ok=True)
        try:
            (out / LOGS / name).hardlink_to(Path(store.location, LOGS, name))
        except OSError:  # The store is on another disk, or on S3.
            store.files.read_with(f"{LOGS}/{name}", copy)

    names = set(store.files.names(LOGS))
    store.files.map(
        fetch, [name for name in names if name.partition(".")[0] in keys or name in failed]
    )

    entries = []
    for cause, failure in summary.failures.items():
        lines = [
            f"{node}: see {LOGS}/{node.log_name}" if node.log_name in names else str(node)
            for node in failure.nodes
        ]
        entries.append("\n".join([cause, *lines, failure.trace]))
    (out / "failures.txt").unlink(missing_ok=True)
    if entries:
        (out / "failures.txt").write_text("\n\n".join(entries), encoding="utf-8")
