"""What a sweep trains: problems (data, a model and a score) and methods (ways to learn in turn).

Begin with `interface.py`, which is all that the orchestrator knows of either. To add a method,
subclass `Sequential`, as examples/anchor.py does. To add a problem, subclass `GradientProblem`, as
examples/split_digits.py does. Each row imports only the rows below it:

    segmentation, vqa,  the built-in problems, with the methods that only they have
    classification
    methods, user_code  the general methods; a user's scripts, commands and classes
    training, data      the training loop; reading tables and images
    supervision         running a program, and seeing which files it opens
    interface           `Problem`, `Method`, and the `Stage` that they are given
    groups, directions  the names of an order's steps; which way a metric is better
    reading, hashing    typed values from text; digests
    settings, lazy      what keys are made of; torch and the like, loaded when first used

The orchestrator uses only the names below, and docs/development.md says which of them are public.
Importing them does not load torch.
"""

from trainables import supervision, user_code
from trainables.data.files import expand
from trainables.data.names import plain_name, suggest
from trainables.data.tables import open_table
from trainables.directions import (
    Direction,
    direction_of,
    read_direction,
    required_direction,
    sign_of,
)
from trainables.groups import (
    SEEN,
    Order,
    count_orders,
    group_of,
    members_of,
    short_order,
    short_step,
    spelled,
    spelled_order,
)
from trainables.hashing import (
    Fingerprint,
    Signature,
    content_digest,
    digest,
    file_digest,
    fingerprinted,
    is_ours,
    known_digests,
    signature,
    stream_digest,
    tree,
)
from trainables.interface import (
    ITEM_COUNT,
    Folder,
    Host,
    ItemScore,
    Method,
    Prediction,
    Preparation,
    Problem,
    Split,
    Stage,
    State,
    Trained,
)
from trainables.lazy import torch
from trainables.methods.sequential import Sequential
from trainables.reading import from_text, is_union, literal, validated, without_none
from trainables.settings import (
    AS_TEXT,
    InputError,
    Json,
    Kind,
    Settings,
    default_of,
    setting,
    value_before,
)
from trainables.supervision import Access
from trainables.training import workers
from trainables.training.learner import GradientProblem, Learner, Training, stops_early
from trainables.training.seeding import (
    make_deterministic,
    seed_everything,
    seeded,
    torch_settings,
)
from trainables.user_code.added_metrics import AddedMetric
from trainables.user_code.baselines import BASELINES, Program, baseline_of
from trainables.user_code.command.classes import command_problem
from trainables.user_code.command.outputs import metric_name
from trainables.user_code.command.problem import CommandMethod, Outline
from trainables.user_code.command.process import PEAK_MEMORY, CommandFailed
from trainables.user_code.command.settings import Command
from trainables.user_code.command.view import as_in_place
from trainables.user_code.command.whole import OrderIgnored
from trainables.user_code.readers import LoggedRun, logs_in, read_runs
from trainables.user_code.script_classes import script_method, script_name, script_problem

PROBLEMS = {
    "segmentation": "trainables.segmentation.from_files:FileSegmentation",
    "generated_segmentation": "trainables.segmentation.generated:GeneratedSegmentation",
    "vqa": "trainables.vqa.problem:VQA",
    "generated_vqa": "trainables.vqa.generated:GeneratedVQA",
    "classification": "trainables.classification.problem:FileClassification",
    "digits": "trainables.classification.problem:Digits",
}
"""The built-in problems, as paths, so that only the one that a study names is imported."""
