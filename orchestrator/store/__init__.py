"""Everything that was ever computed, by key, in a folder or on S3. docs/store.md gives the format.

`Store` knows the layout, `Files` reads and writes whole files, `lineage` says which checkpoint a
stage came from, and `heartbeat` tells running sweeps of each other. Scores are kept for good.
"""

from orchestrator.store.contents import Scores, Store, StoredMetrics
from orchestrator.store.files import StoreError
from orchestrator.store.index import Index
