"""MLflow, as a view of the store that any later run of the same command can complete.

A `Tracker` checks MLflow before training, logs runs from a thread of its own as they finish, and
catches up at the end. `fetch` goes the other way, for a report that is built from an experiment.
"""

from orchestrator.tracking.tracker import Tracker
