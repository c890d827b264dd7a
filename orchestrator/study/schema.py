"""The engine's own settings. A study's other keys belong to its problem and its methods."""

import os
import shlex
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from orchestrator.study.allowed import AllowedOrders
from orchestrator.study.designs import OrderDesign
from orchestrator.study.phrases import DESIGNS, SAMPLERS, Budget, Orders, read_seconds
from orchestrator.study.space import Space, Tune
from trainables import (
    AS_TEXT,
    Direction,
    InputError,
    Json,
    Method,
    Order,
    Problem,
    Settings,
    required_direction,
    setting,
    user_code,
)

Headline = Literal["final", "forgetting", "average_incremental"]


@dataclass(frozen=True, kw_only=True)
class Restrict(Settings):
    first: str | None = setting(None, "The task that every order begins with.")
    before: Any = setting(
        None, "Tasks that keep their order, as a>b,c>d>e. Others may intervene.", **AS_TEXT
    )
    together: Any = setting(None, "Groups that no other task interrupts, as a+b,c+d+e.", **AS_TEXT)


@dataclass(frozen=True, kw_only=True)
class Until(Settings):
    width: float | None = setting(
        None, "Add orders and seeds until the 95% interval is this narrow, end to end.", gt=0
    )
    score: Headline = setting("final", "The score that the stopping rule watches.")
    methods: tuple[str, ...] = setting((), "The methods whose means it watches; none for all.")
    difference: tuple[str, ...] = setting((), "Or two methods whose difference it watches.")

    def __post_init__(self) -> None:
        if len(self.difference) not in (0, 2) or (self.difference and self.methods):
            raise InputError("until.difference takes two methods, and goes without until.methods")
        if self.width is None and (self.methods or self.difference or self.score != "final"):
            raise InputError("a stopping rule needs until.width, such as until.width=2")


@dataclass(frozen=True, kw_only=True)
class OrderSearchSettings(Settings):
    find: Literal["both", "worst", "best"] = setting("both", "What orders=search looks for.")
    score: Headline = setting("final", "The validation score that it goes by.")
    parallel: int = setting(2, "Orders that it tries at once, for each method.", ge=1, le=1024)
    fresh_seeds: int = setting(
        3, "Seeds that confirm its finds, if the budget allows.", ge=1, le=100
    )


@dataclass(frozen=True, kw_only=True)
class PublishedFigure(Settings):
    name: str = setting("", "What the paper calls it.")
    value: float | None = setting(None, "The paper's value, in points.")
    method: str | None = setting(None, "The method that it stands beside; null for every one.")
    order: str | None = setting(None, "Its order, as a>b>c; null for published.order.")
    score: Literal["final", "forgetting"] = setting("final", "Which score it is.")
    metric: str | None = setting(None, "Its metric; null for the problem's main one.")
    task: str | None = setting(None, "For a final score, one task; null for the mean over tasks.")


@dataclass(frozen=True, kw_only=True)
class Published(Settings):
    source: str = setting("", "The paper and table that the figures are from.")
    order: str | None = setting(None, "The order that the paper ran, as a>b>c.")
    differences: dict[str, str] = setting(dict, "How this study differs from the paper, by topic.")
    figures: tuple[PublishedFigure, ...] = setting((), "The paper's figures, to print beside ours.")

    def __post_init__(self) -> None:
        for figure in self.figures:
            if figure.value is None or not (figure.order or self.order):
                raise InputError(f"the published figure '{figure.name}' needs a value and an order")
            if figure.task and figure.score != "final":
                raise InputError(f"the published figure '{figure.name}': only `final` has a task")


@dataclass(frozen=True, kw_only=True)
class Resources(Settings):
    gpus: float | None = setting(
        None, "GPUs for each worker: 0, 1 or a fraction. With null, 1 if there are any.", ge=0, le=1
    )
    cpus: int = setting(1, "Cores, and threads, for each worker.", ge=1)
    workers: int = setting(
        1, "Workers that share each stage, by DDP. Implies executor=train.", ge=1
    )
    concurrency: int | None = setting(None, "Most stages at once; null for all that fit.", ge=1)
    tf32: bool = setting(False, "Multiply float32 matrices in TF32, on a GPU that has it.")
    deterministic: bool = setting(
        True, "With false, an operation that cannot repeat its result warns, and does not fail."
    )


@dataclass(frozen=True, kw_only=True)
class StoreSettings(Settings):
    path: str = setting("store", "A folder or an S3 URL for finished work. Also store=PATH.")
    max_gb: float = setting(20.0, "Checkpoints beyond this are evicted. Scores never are.", ge=0)
    save_minutes: float = setting(5.0, "How often a long stage saves its progress.", ge=0)
    wait_minutes: float = setting(10.0, "How long to wait for a store that is unreachable.", ge=0)


@dataclass(frozen=True, kw_only=True)
class Tracking(Settings):
    enabled: bool = setting(True, "Log to MLFLOW_TRACKING_URI, or else to ./mlflow.db.")
    experiment: str | None = setting(None, "The experiment's name; null for the study's.")


@dataclass(frozen=True, kw_only=True)
class SweepSettings(Settings):
    description: str = setting("", "One line about the study.")
    problem: str = setting("", "The kind of problem. It decides which other settings there are.")
    tasks: tuple[str, ...] | None = setting(None, "The tasks; null for all.", min_length=1)
    increment: int | None = setting(
        None, "Order classes in place of tasks, so many at each step.", ge=1
    )
    initial: int | None = setting(None, "Classes at the first step; null for increment.", ge=1)
    classes: tuple[str, ...] | None = setting(
        None, "The classes to order, or a number for the first so many; null for all.", min_length=1
    )
    methods: tuple[str, ...] = setting(
        ("sequential",), "The methods, each by name or as FILE.py:Class.", min_length=1
    )
    define: dict[str, str] = setting(
        dict, "More names for methods: define.NAME=FILE.py:Class, or another method's name."
    )
    metrics: tuple[str, ...] = setting((), "More metrics of the final models: FILE.py:function.")
    seeds: tuple[int, ...] = setting(
        (43,), "Each order gets each seed. Balanced orders count up from the first.", min_length=1
    )
    orders: Orders = setting(
        partial(Orders.read, "all"),
        "all, balanced:N, williams, sample:N, by_seed, search, a set, or a list; + joins them.",
    )
    order_sets: dict[str, Any] = setting(dict, "Named lists of orders, such as paper.", **AS_TEXT)
    order_seed: int = setting(0, "Seed from which sample:N and balanced:N draw their orders.")
    repeats: int = setting(
        1, "Seeds of its own for each drawn order. Two tell order from noise.", ge=1, le=1000
    )
    restrict: Restrict = setting(Restrict, "Rules that every order obeys.")
    budget: Budget = setting(
        Budget, "Run what fits in a time, such as 48h, or a number of trainings."
    )
    until: Until = setting(Until, "A stopping rule.")
    order_search: OrderSearchSettings = setting(OrderSearchSettings, "How the order search works.")
    share: bool = setting(True, "With false, every run is trained alone. The scores are the same.")
    dry_run: bool = setting(False, "Print the plan and write plan.json; train nothing.")
    executor: Literal["ray", "train", "inline"] = setting(
        "ray", "Tune trials on warm workers, a Ray Train TorchTrainer in each, or this process."
    )
    cluster: Path | None = setting(None, "A cluster file: run there, and bring the results back.")
    out: Path | None = setting(None, "Folder for the results; null for results/STUDY-ID.")
    store: StoreSettings = setting(StoreSettings, "The store.")
    keep: Literal["none", "final"] = setting("none", "The models that are never evicted.")
    resources: Resources = setting(Resources, "What each worker gets.")
    mlflow: Tracking = setting(Tracking, "MLflow.")
    predictions: Literal["final", "all"] = setting(
        "final", "The steps in predictions.csv and items.parquet."
    )
    examples: bool = setting(
        False, "Put real test items, with their pictures, into the report and MLflow."
    )
    space: Space | None = setting(None, "A hyper-parameter search: space=NAME or a YAML file.")
    benchmarks: dict[str, Any] = setting(
        dict, "Changes to the study by name, each with a column in the main table.", **AS_TEXT
    )
    tune: Tune | None = setting(None, "Tune each method on each benchmark, before the study runs.")
    compare_with: str | None = setting(
        None, "The method that every other is compared with; null to compare all pairs."
    )
    trust_seeds: tuple[str, ...] = setting(
        (), "Your methods that do use their seeds, although those change next to nothing."
    )
    published: Published = setting(Published, "A paper's figures, to print beside ours.")
    labels: dict[str, str] = setting(
        dict, "How the report shows a method or a task: labels.NAME=TEXT."
    )
    direction: dict[str, Direction] = setting(
        dict, "minimize or maximize: for the main metric, or as direction.METRIC= for any."
    )
    depends: tuple[str, ...] = setting(
        (), "Files, folders or patterns that your code reads. Their content counts in the keys."
    )
    ignore_changes: tuple[str, ...] = setting(
        (),
        "Caches, and files, variables or libraries whose changes move no result. Takes patterns.",
    )
    trace_files: bool = setting(
        True, "See which files your code opens. If false, all those of its project count as read."
    )
    timeout: str | None = setting(None, "The longest that one stage may take, such as 2h.")

    def __post_init__(self) -> None:
        if taken := self.order_sets.keys() & {*DESIGNS, *SAMPLERS}:
            raise InputError(f"rename order_sets.{min(taken)}: orders= has that word already")
        if self.timeout is not None and not read_seconds(self.timeout):
            raise InputError(f"timeout={self.timeout} is not a time, such as 90s, 2h or 02:00:00")
        if (self.classes or self.initial) and not self.increment:
            raise InputError("an order of classes needs increment=, the classes at each step")
        if self.tasks and self.increment:
            raise InputError("increment= orders classes, so name them in classes=, not tasks=")
        if len(set(self.seeds)) < len(self.seeds):
            raise InputError("a seed is given twice")
        if self.resources.workers > 1 and self.executor == "inline":
            raise InputError("executor=inline is one process, so resources.workers must be 1")


QUALIFIER = "orchestrator"
"""A name that a user's code declares is theirs, and `orchestrator.NAME=` is always the sweep's."""
RESERVED = ("problem", "methods", "define", "space", "tasks")
"""These say what to load, so they are read before any code can declare a name."""


@dataclass(frozen=True)
class Study:
    name: str
    settings: SweepSettings
    problem: Problem
    methods: Mapping[str, Method]
    tasks: Sequence[str]
    """The steps of one order. In a study of classes, other orders have other groups."""
    design: OrderDesign
    resolved: Mapping[str, Json]
    """Every setting with its value, laid out as a study file."""
    layers: Sequence[dict[str, Json]]
    """What it was merged from, so that a search can lay a trial's values on top."""
    arguments: Sequence[str]
    users_names: Set[str]
    """The names of the sweep's settings that the user's code has taken. See `QUALIFIER`."""
    code: user_code.Code
    data_copies: Mapping[str, Path]
    """For each S3 URL among the problem's settings, the local folder that the problem was given."""
    benchmarks: Mapping[str, "Study"] = field(default_factory=dict)
    """If it has any, most of its other fields are those of one of them."""

    @property
    def each_benchmark(self) -> Mapping[str, "Study"]:
        """A study without `benchmarks:` is its own only one."""
        return self.benchmarks or {self.name: self}

    @property
    def is_experiment(self) -> bool:
        """Whether it ends in a table with a column for each benchmark."""
        return bool(self.benchmarks or self.settings.tune) and not self.settings.space

    @property
    def orders(self) -> Mapping[Order, str]:
        return self.design.orders

    @property
    def allowed(self) -> AllowedOrders:
        return self.design.allowed

    @property
    def by_class(self) -> bool:
        return self.settings.increment is not None

    @property
    def direction(self) -> Direction:
        """Whether a higher or a lower value of the main metric is better. Refuses to guess."""
        return required_direction(self.problem.metric, self.settings.direction)

    @property
    def depends(self) -> Mapping[str, str]:
        """The digest of each file that `depends=` names. They are read when first asked for."""
        settings, found = self.settings, self.code.depends
        if settings.depends not in found:
            written = [Path(settings.store.path), settings.out or Path("results")]
            kept_out = [Path(os.path.realpath(folder.expanduser())) for folder in written]
            found[settings.depends] = user_code.find_files(settings.depends, kept_out)
        return found[settings.depends]

    @property
    def input_files(self) -> Mapping[str, str]:
        """The files of `depends=`, and those that the commands planned so far are seen to name."""
        return {**self.depends, **self.code.named_files()}

    @property
    def runs_user_code(self) -> bool:
        return bool(self.code.sources) or not self.problem.uses_torch

    @property
    def command(self) -> str:
        return shlex.join(["python", "-m", "orchestrator.sweep", *self.arguments])
