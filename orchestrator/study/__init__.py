"""A study: what to sweep, read from YAML and `key=value` and checked before anything starts.

    study = load_study(["study=seg_cpu", "orders=all"])

Files and arguments become `layers` of text, `loading` merges them, and `fields` reads each value by
the type that `schema`, the problem or a method declares for it. Nothing here imports torch.
"""

from orchestrator.study.help import help_text
from orchestrator.study.loading import load_study
from orchestrator.study.schema import Resources, Study
