"""Read a user's own table of questions, under the user's names for its columns.

A row holds a question and its answer, or a conversation. LLaVA's turns are
`{"from": "human", "value": "<image>\\nIs there a spot?"}`. Those of chat models are
`{"role": "user", "content": ...}`, where the content is text or a list of texts and images.
"""

import os
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from trainables.data.files import expand, require_all_shards
from trainables.data.names import find_spelling
from trainables.data.records import (
    Record,
    as_list,
    as_text,
    as_texts,
    column_names,
    embedded_bytes,
    find_columns,
    is_turn,
    read_records,
)
from trainables.data.splitting import SPLIT_WORDS, folder_split, split_in
from trainables.settings import InputError
from trainables.vqa.data.images import ImageRef, embed, find_image
from trainables.vqa.data.source import Source

_USUAL_NAMES: dict[str, tuple[str, ...]] = {
    "image": ("image", "image_path", "image_name", "img_name", "file_name", "filename", "image_id"),
    "question": ("question",),
    "answer": ("answer", "answers"),
    "split": ("split",),
    "patient": ("patient", "patient_id"),
    "answer_type": ("answer_type",),
    "paraphrase_group": ("paraphrase_group",),
    "conversations": ("conversations", "conversation", "messages"),
}
_SPEAKERS = {
    "system": "system",
    **dict.fromkeys(["human", "user"], "user"),
    **dict.fromkeys(["gpt", "assistant", "model"], "assistant"),
}
_IMAGE_PLACEHOLDER = "<image>"


def table(source: Source, root: Path, warnings: list[str]) -> Iterator[Record]:
    """The questions that have an answer, from all of the source's files."""
    unanswered = []
    base, nearest = _image_base(source, root), cache(_nearest_folders)
    files = list(_files(source, root))
    named = {
        split_in(path.stem) or folder_split(Path(os.path.relpath(path, root))) for _, path in files
    }
    for split, path in files:
        for record in _questions(source, path, split, warnings):
            if split:
                record["split"] = split
            elif "split" not in record and len(named - {None}) > 1:
                raise InputError(
                    f"`file` would pool files that are named for splits, such as {path}. Keep them "
                    "apart, as in `files: {train: train*.csv, test: test*.csv}`."
                )
            if source.answer_separator and isinstance(record["answer"], str):
                record["answer"] = record["answer"].split(source.answer_separator)
            if not as_texts(record["answer"]):
                unanswered.append(record.place)
                continue
            if not isinstance(record["image"], ImageRef):
                folders = nearest(root, _image_pattern(source, record), path)
                record["image"] = find_image(base, record.one("image"), folders)
            yield record
    if unanswered:
        warnings.append(f"Left out {len(unanswered)} with no answer, the first at {unanswered[0]}.")


def _files(source: Source, root: Path) -> Iterator[tuple[str, Path]]:
    """Each file with its split, which is empty where one `file` holds them all."""
    if not source.file and not source.files:
        raise InputError("Set its `file`, or the `format` of a published data set.")
    patterns = [("", source.file)] if source.file else sorted(source.files.items())
    for split, pattern in patterns:
        matches = expand(root, pattern) or [root / pattern]
        if "*" in pattern:
            require_all_shards(matches)
        yield from ((split, match) for match in matches)


def _questions(source: Source, path: Path, split: str, warnings: list[str]) -> list[Record]:
    """A record for each question, whose columns are named after their roles."""
    records = read_records(path, source.columns.get("question", "question"), embed)
    present, named = column_names(records), dict[str, str | None](source.columns.items())
    if "question" in named or find_spelling(["question"], present):
        named.setdefault("conversations", None)
    if split:
        named.setdefault("split", None)
    has_turns = named.get("conversations", find_spelling(_USUAL_NAMES["conversations"], present))
    # A conversation holds its own questions and answers, and may hold its image.
    required = () if has_turns else ("image", "question", "answer")
    columns = find_columns(path, records, _USUAL_NAMES, named, required)
    # The patient's column stays under its own name too, for filters.
    taken = {*columns.values(), *_USUAL_NAMES} - {columns.get("patient")}
    others = [name for name in present if name not in taken]
    records = [
        raw.derive(others, **{role: raw.get(name) for role, name in columns.items()})
        for raw in records
    ]
    return _conversation_questions(path, records, warnings) if has_turns else records


def _image_pattern(source: Source, record: Record) -> str:
    """The `images` setting is a folder, or one for each split, whose paths may hold `*`."""
    if not isinstance(source.images, dict):
        return source.images or ""
    if "split" not in record:
        raise InputError(
            f"`images` has a folder for each split, but {record.place} has no split. "
            "Give `files` or a `split` column."
        )
    split = record.meaning("split", SPLIT_WORDS)
    if split not in source.images:
        raise InputError(f"`images` has no folder for {split}, the split of {record.place}.")
    return source.images[split]


def _nearest_folders(root: Path, pattern: str, table: Path) -> list[Path]:
    """The fitting folders nearest to the table: a/images, and not b/images, for a/q.csv."""
    folders = [path for path in expand(root, pattern) if path.is_dir()] or [root / pattern]
    shared = {folder: len(Path(os.path.commonpath([folder, table])).parts) for folder in folders}
    deepest = max(shared.values())
    return [folder for folder in folders if shared[folder] == deepest]


def _image_base(source: Source, root: Path) -> Path:
    """Images are known by their paths below this, so train/1.png and test/1.png are two."""
    patterns = source.images.values() if isinstance(source.images, dict) else [source.images or ""]
    starts = (takewhile(lambda part: "*" not in part, Path(each).parts) for each in patterns)
    return Path(os.path.commonpath([root.joinpath(*start) for start in starts]))


class _Turn(NamedTuple):
    place: str
    speaker: str
    text: str
    images: list[Any]


def _conversation_questions(path: Path, rows: list[Record], warnings: list[str]) -> list[Record]:
    """A record for each question that a user's turn asks, with its row's other cells.

    A question that got no reply has no answer.
    """
    records: list[Record] = []
    imageless = []
    for row in rows:
        turns = _turns(row)
        image = _conversation_image(row, turns)
        if image is None:
            imageless.append(row.place)
            continue
        others = row.keys() - {"conversations", "images"}
        asked: list[Record] = []
        for turn in turns:
            # A user's turn may hold the image alone.
            if turn.speaker == "user" and turn.text:
                asked.append(row.derive(others, image=image, question=turn.text, answer=None))
                asked[-1].place = turn.place
            elif turn.speaker == "assistant":
                if not asked or asked[-1]["answer"] is not None:
                    raise InputError(f"{turn.place} is an answer, but follows no question.")
                asked[-1]["answer"] = turn.text
        if not asked:
            raise InputError(f"{row.place} has no question.")
        records += asked
    if not records:
        raise InputError(
            f"No conversation in {path} has an image. "
            "Name the column of images with `columns: {image: NAME}`."
        )
    if imageless:
        warnings.append(f"Left out {len(imageless)} with no image, the first at {imageless[0]}.")
    return records


def _turns(row: Record) -> list[_Turn]:
    cell = row["conversations"]
    if is_turn(cell) and all(isinstance(values, list) for values in cell.values()):
        # Hugging Face's `Sequence` saves a list of objects as an object of lists.
        cell = [dict(zip(cell, turn, strict=True)) for turn in zip(*cell.values(), strict=False)]
    if not isinstance(cell, list):
        raise InputError(f"{row.place}: its conversation must be a list of turns.")
    return [_turn(f"{row.place}, turn {number}", turn) for number, turn in enumerate(cell, 1)]


def _turn(place: str, turn: Any) -> _Turn:
    if not is_turn(turn):
        raise InputError(f"{place} must have 'from' and 'value', or 'role' and 'content'.")
    if {"from", "value"} <= turn.keys():
        role, content = turn["from"], turn["value"]
    else:
        role, content = turn["role"], turn["content"]
    texts, images = [], []
    for part in as_list(content):
        if not isinstance(part, dict):
            texts.append(as_text(part))
        elif part.get("type") == "text":
            texts.append(as_text(part.get("text")))
        elif part.get("type") == "image":
            images.append(part.get("image") or part.get("path"))
        else:
            raise InputError(
                f"{place} has a part of the type '{part.get('type')}', not text or image."
            )
    text = " ".join(texts).replace(_IMAGE_PLACEHOLDER, " ").strip()
    speaker = Record(place, {"speaker": role}).meaning("speaker", _SPEAKERS)
    if speaker == "user" and not (any(texts) or images):
        raise InputError(f"{place} has no question.")
    return _Turn(place, speaker, text, images)


def _conversation_image(row: Record, turns: list[_Turn]) -> str | ImageRef | None:
    """The one image that a row names: in `image`, in a list of `images`, or in its turns."""
    in_turns = [image for turn in turns for image in turn.images]
    for cell in (row.get("image"), row.get("images"), in_turns):
        images = [image for image in as_list(cell) if as_text(image)]
        if len(images) > 1:
            raise InputError(f"{row.place} has {len(images)} images, and a question can have one.")
        if not images:
            continue
        if isinstance(images[0], dict) or embedded_bytes(images[0]):
            raise InputError(
                f"{row.place}: an image must be a path, or bytes in a Parquet column of its own."
            )
        return images[0] if isinstance(images[0], ImageRef) else as_text(images[0])
    return None
