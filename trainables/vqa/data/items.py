"""Questions in the one form that every data set is read into, and the filters that make tasks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trainables.data import splitting
from trainables.data.names import find_spelling, suggest
from trainables.interface import Split
from trainables.settings import AS_TEXT, InputError, Settings, setting
from trainables.vqa.data.images import ImageRef

Value = str | bool | int | float
Conditions = dict[str, Value | list[Value]]

# Tables and spreadsheets spell a yes or a no in any of these ways.
SYNONYMS = (("yes", "true", "on"), ("no", "false", "off"))


@dataclass(frozen=True)
class Item:
    """One question about one image."""

    id: str
    dataset: str
    image: ImageRef
    question: str
    # Normalised. The first is the one to train on, and any is accepted.
    answers: tuple[str, ...]
    closed: bool
    # Shared with its paraphrases and repeats, which retrieval must not offer during training.
    group: str
    # What a filter sees: the normalised values of each field.
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False, repr=False)

    @property
    def patient(self) -> str:
        """Empty if the data set does not say."""
        return next(iter(self.labels.get("patient", ())), "")


Dataset = splitting.Dataset[Item]


def normalise_answer(answer: object) -> str:
    return " ".join(str(answer).lower().split())


def normalise_question(question: str) -> str:
    return " ".join(re.sub(r"[^\w\s]", " ", question.lower()).split())


@dataclass(frozen=True, kw_only=True)
class Filter(Settings):
    """A task is the questions that pass any of its filters."""

    dataset: str = setting("", "A name under `datasets`. It may be left out if there is only one.")
    where: Conditions = setting(
        dict, "Keep a question if every field has one of its values.", **AS_TEXT
    )
    unless: Conditions = setting(
        dict, "Drop a question if any field has one of its values.", **AS_TEXT
    )


def select(filters: Sequence[Filter], datasets: Mapping[str, Dataset], split: Split) -> list[Item]:
    """The items of a split that pass any filter: each once, in the order of the filters."""
    chosen: dict[str, Item] = {}
    for item_filter in filters:
        name = item_filter.dataset
        if not name and len(datasets) == 1:
            (name,) = datasets
        if name not in datasets:
            raise InputError(f"A filter names the data set '{name}'. {suggest(name, datasets)}")
        where = _resolve(item_filter.where, name, datasets[name])
        unless = _resolve(item_filter.unless, name, datasets[name])
        for item in datasets[name].splits[split]:
            if all(_matches(item, where)) and not any(_matches(item, unless)):
                chosen.setdefault(item.id, item)
    return list(chosen.values())


def _matches(item: Item, conditions: Mapping[str, set[str]]) -> list[bool]:
    """For each condition, whether the item has one of its values."""
    return [not values.isdisjoint(item.labels.get(name, ())) for name, values in conditions.items()]


def _resolve(conditions: Conditions, name: str, dataset: Dataset) -> dict[str, set[str]]:
    """Spell conditions as the labels do. Every split counts, since a value may be rare."""
    items = [item for split in dataset.splits.values() for item in split]
    columns = sorted({column for item in items for column in item.labels})
    resolved: dict[str, set[str]] = {}
    for typed, values in conditions.items():
        column = find_spelling([typed], columns)
        if not column:
            raise InputError(f"'{name}' has no field '{typed}'. {suggest(typed, columns)}")
        known = {value for item in items for value in item.labels.get(column, ())}
        resolved[column] = set()
        for value in values if isinstance(values, list | tuple) else [values]:
            words = _spellings(value)
            if known.isdisjoint(words):
                raise InputError(
                    f"No question of '{name}' has the {column} '{value}'. "
                    + suggest(words[0], known)
                )
            resolved[column].update(words)
    return resolved


def _spellings(value: Value) -> Sequence[str]:
    for synonyms in SYNONYMS:
        if str(value).lower() in synonyms:
            return synonyms
    return [normalise_answer(value)]
