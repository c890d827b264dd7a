"""The engine's own costs, on stages that take no time."""

from benchmarks.timing import sweep

TRIVIAL = ["problem=benchmarks.trivial:Trivial", "methods=idle", "orders=all", "seeds=43"]


def stages(folder, data, overrides):
    paces = {}
    for tasks in (5, 6):
        timed = sweep(folder / str(tasks), *TRIVIAL, f"count={tasks}", *overrides)
        # From the first stage's end to the last's, which leaves out starting up.
        ends = [record.stat().st_mtime for record in timed.out.parent.glob("store/records/*")]
        paces[tasks] = (max(ends) - min(ends)) / len(ends)
        yield (
            f"{tasks} tasks, {timed.plan['trainings']:,} trivial stages",
            f"{1000 * paces[tasks]:.1f} ms a stage; driver at {timed.peak_bytes / 1e9:.2f} GB",
        )
    yield "time a stage, 6 tasks against 5", f"{paces[6] / paces[5]:.2f} times"


def planning(folder, data, overrides):
    timed = sweep(folder, *TRIVIAL, "count=8", "dry_run=true", *overrides)
    yield f"planning {timed.plan['trainings']:,} stages", f"{timed.seconds:.1f} s"
