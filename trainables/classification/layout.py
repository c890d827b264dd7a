"""Work out what each of a data set's files is, so that it is either read or accounted for.

Files that are named for a split, such as `train.csv`, list that split's items. A split that has no
such file is read from its folders.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path

from trainables.classification.listing import Data, Item, Unread, is_picture, make_item
from trainables.classification.reading import LISTINGS, is_picture_list, read_file
from trainables.data.files import (
    MASK_ENDING,
    PICTURES,
    SHARD,
    locate,
    read_text,
    require_all_shards,
    walk,
)
from trainables.data.names import first_few
from trainables.data.splitting import folder_split, words
from trainables.hashing import file_digest, is_clutter
from trainables.interface import Split
from trainables.settings import InputError

NOTES = {".txt", ".json"}
"""These are as often notes as lists of items."""
TABLES = {*LISTINGS, ".xlsx", ".npy", ".mat", ".h5", ".arrow"} - NOTES
UNLABELLED = {*PICTURES, ".py", ".ipynb", ".sh", ".md"}
"""Files that hold no labels, whatever they are called."""

Parts = tuple[str, ...]


def read_items(path: Path, data: Data) -> list[Item | Unread]:
    if path.is_dir():
        root, files = path, [file.relative_to(path) for file in walk(path)]
        files = [file for file in files if not is_clutter(file.name)]
    elif not path.is_file():
        raise InputError(f"Cannot find {path}. Check `data_root` and `data.path`.")
    elif path.suffix.lower() in LISTINGS:
        root, files = path.parent, _with_other_splits(path, data)
    else:
        raise InputError(f"{path} is not a folder or one of {', '.join(LISTINGS)}. Save it as one.")
    wanted = [file for file in files if not data.ignores(file)]
    if path.is_dir():
        listings = _listings(root, wanted, data)
    else:
        listings = {file: data.split_in(file.stem) if len(wanted) > 1 else None for file in wanted}

    require_all_shards(root / file for file in listings)
    found = list(_listed_items(root, listings, data))
    listed = {item.content for item in found if isinstance(item, Item) and is_picture(item.content)}
    rest = [file for file in wanted if file not in listings and root / file not in listed]
    in_folders = dict(_folder_items(root, _loose(rest, {*listings.values()}, data), data))
    read = {*wanted} - {*rest} | in_folders.keys()
    unread = _unread([file for file in files if file not in read], data)
    if not (found or in_folders):
        if listings:
            raise InputError(f"In {root}, {first_few(listings)} has no rows.")
        raise InputError(
            f"{root} has no folder of pictures or .txt files for each class, and no train.csv. It "
            f"has {first_few([part.name for part in unread]) or 'nothing'}. To read one file, name "
            "it in `data_root` or `data.path`."
        )
    return [*found, *in_folders.values(), *unread]


def _with_other_splits(path: Path, data: Data) -> list[Path]:
    """A file, and those beside it whose names differ only in the split: test.txt for train.txt."""

    def pattern(file: Path) -> list[str]:
        name = SHARD.sub("", file.stem) + file.suffix
        return ["" if data.split_called(word) else word.lower() for word in words(name)]

    alike = [
        Path(file.name)
        for file in sorted(path.parent.iterdir() if data.split_in(path.stem) else [])
        if pattern(file) == pattern(path) and file.is_file() and not file.name.startswith(".")
    ]
    return alike or [Path(path.name)]


def _listings(root: Path, files: Sequence[Path], data: Data) -> dict[Path, Split | None]:
    """The files that list a split's items: those named for it, or straight in its folder."""
    has_pictures = any(file.suffix.lower() in PICTURES for file in files)
    names: dict[Split, dict[Path, str]] = defaultdict(dict)
    for file in (file for file in files if file.suffix.lower() in LISTINGS):
        name = SHARD.sub("", file.stem)
        if file.suffix.lower() != ".txt":
            name = name if data.split_in(name) else file.parent.name
        elif not data.split_in(name):
            continue
        elif not (is_picture_list(root / file) if has_pictures else len(file.parts) == 1):
            continue  # It is a note, a caption or an item.
        if split := data.split_in(name):
            names[split][file] = name
    listings: dict[Path, Split | None] = {}
    for split, named in names.items():
        exact = {file: "" for file, name in named.items() if data.split_called(name)}
        chosen = exact or named
        if len({(file.parent, name, file.suffix) for file, name in chosen.items()}) > 1:
            raise InputError(
                f"In {root}, {first_few(chosen)} could each be the {split} split. Name the one for "
                "training in `data_root`, or leave out the others with data.ignore=."
            )
        listings |= dict.fromkeys(chosen, split)
    return listings


def _listed_items(
    root: Path, listings: Mapping[Path, Split | None], data: Data
) -> Iterator[Item | Unread]:
    @cache
    def by_name() -> dict[str, list[Path]]:
        files = defaultdict(list)
        for file in walk(root):
            for name in {file.name, file.stem if file.suffix.lower() in PICTURES else file.name}:
                files[name].append(file.relative_to(root))
        return files

    def find(listing: Path, written: str) -> Path:
        """A path is from the listing's folder, or else the end of just one path below the root."""
        path = locate(root / listing.parent, written)
        if path.is_file():
            return path
        end = Path(written.replace("\\", "/")).parts
        fits = [file for file in by_name()[path.name] if file.parts[-len(end) : -1] == end[:-1]]
        fits = [file for file in fits if file.is_relative_to(listing.parent)] or fits
        splits = (None, listings[listing])
        fits = [file for file in fits if folder_split(file, data.split_words) in splits] or fits
        if len(fits) > 1:
            raise InputError(f"In {root / listing}, '{written}' could be {first_few(fits)}.")
        return root / fits[0] if fits else path

    for file, split in listings.items():
        try:
            for item in read_file(root / file, data, partial(find, file)):
                if isinstance(item, Item):
                    item = item._replace(split=item.split or split, origin=str(file))
                yield item
        except InputError as error:
            if split is None:
                raise
            raise InputError(f"{error}\nTo do without it, pass data.ignore={file}.") from None


def _loose(files: Sequence[Path], listed: Collection[Split | None], data: Data) -> list[Path]:
    """The files that may be items in class folders: those of a split that no file lists."""
    below = [file for file in files if len(file.parts) > 1]
    # A .txt beside pictures is a note or a caption.
    loose = [file for file in below if file.suffix.lower() in PICTURES]
    loose = loose or [file for file in below if file.suffix.lower() == ".txt" and not listed]
    return [f for f in loose if (folder_split(f, data.split_words) or "train") not in listed]


def _folder_items(root: Path, files: Sequence[Path], data: Data) -> Iterator[tuple[Path, Item]]:
    folders = _folders({file.parts[:-1] for file in files}, data)
    labelled = {top for top, names in folders.values() if names}
    _check_one_folder_a_split(root, labelled, data)
    if not data.levels:
        _check_one_level(root, folders.values(), data)
    _check_no_masks(root, [file for file in files if folders[file.parts[:-1]][0] in labelled])
    levels = data.levels or ("class",)
    for file in files:
        top, names = folders[file.parts[:-1]]
        if top not in labelled:
            continue
        if len(names) < len(levels):
            raise InputError(
                f"{root / file} is in no {levels[len(names)]}'s folder. Move it, or leave it out "
                "with data.ignore=. Splits, and a level with just one name, count as no level."
            )
        label, task, group = (
            "_".join(name for name, level in zip(names, levels, strict=False) if role in level)
            for role in ("class", "task", "group")
        )
        content: Path | str = root / file
        if file.suffix.lower() == ".txt":
            file_digest(root / file)
            content = read_text(root / file)
        about = {"split": data.split_in(top), "task": task or None, "group": group}
        yield file, make_item(content, label, **about, origin=f"{top or root.name}/")


def _folders(folders: Collection[Parts], data: Data) -> dict[Parts, tuple[str, Parts]]:
    """For each folder, the name of its split's folder, and the names that tell it from others.

    The splits are the first level at which every name is a split's, so a class may be `train`. A
    level with one name in a split, such as `images`, says nothing.
    """
    is_splits = [all(map(data.split_in, names)) for names in zip(*folders, strict=False)]
    at = is_splits.index(True) if any(is_splits) else max(map(len, folders), default=0)
    by_split: dict[str, dict[Parts, Parts]] = defaultdict(dict)
    for parts in folders:
        by_split["".join(parts[at : at + 1])][parts] = parts[:at] + parts[at + 1 :]
    levels = {top: _levels(rests.values()) for top, rests in by_split.items()}
    telling = {
        name
        for top in levels
        for level in levels[top]
        for name in level
        if len(level) > 1 or data.split_called(name) not in (None, data.split_in(top))
    }
    return {
        parts: (top, tuple(name for name in rest if name in telling))
        for top, rests in by_split.items()
        for parts, rest in rests.items()
    }


def _levels(folders: Collection[Parts]) -> list[set[str]]:
    """The names at each depth."""
    return [{*names} - {""} for names in zip_longest(*folders, fillvalue="")]


def _check_one_folder_a_split(root: Path, tops: Collection[str], data: Data) -> None:
    for top in sorted(tops):
        alike = [other for other in tops if data.split_in(other) == data.split_in(top)]
        if len(alike) > 1 and not data.split_called(top):
            raise InputError(
                f"In {root}, {first_few(alike)} could each be the {data.split_in(top)} split. "
                f"Pass data.ignore={top}, or data.splits.{top}={data.split_in(top)} to pool them."
            )


def _check_no_masks(root: Path, files: Sequence[Path]) -> None:
    stems = {(file.parent, file.stem) for file in files}
    for file in files:
        if (end := MASK_ENDING.search(file.stem)) and (
            file.parent,
            file.stem[: end.start()],
        ) in stems:
            raise InputError(
                f"{root / file} seems to be the mask of the item beside it, and no item itself. "
                f"Leave such files out with data.ignore=*{end[0][0]}{end[1]}*, or rename them."
            )


def _check_one_level(root: Path, folders: Collection[tuple[str, Parts]], data: Data) -> None:
    tops = {top for top, names in folders if names}
    upper, *lower = _levels([names for _, names in folders]) or [set()]
    splits = {name for name in upper if (data.split_in if lower else data.split_called)(name)}
    if splits and tops == {""}:
        other = min(upper - splits, default="NAME")
        raise InputError(
            f"{root} has folders that look like splits, {first_few(splits)}, and beside them "
            f"{first_few(upper - splits) or 'none'}. Say what those are, as in "
            f"data.splits.{other}=test, or leave them out with data.ignore={other}. If all are "
            "classes, pass data.levels=class."
        )
    if lower:
        raise InputError(
            f"{root} has more than one level of folders: {first_few(upper)}, and in those "
            f"{first_few(lower[0])}. Say what each level is. With data.levels=task,class and no "
            "increment=, the upper ones are tasks that share their classes, as domains do. "
            "skip,class pools them; task+class,class gives each its own classes, as alphabets "
            "have; and with class,skip the upper ones are the classes."
        )


def _unread(files: Sequence[Path], data: Data) -> list[Unread]:
    """Each file that could list items, and the others by their top folder and suffix."""
    counts = Counter[tuple[str, bool]]()
    for file in files:
        suffix = file.suffix.lower()
        is_named = "test" in map(data.split_called, words(file.name)) and suffix not in UNLABELLED
        is_inside = folder_split(file, data.split_words) == "test"
        may_list = suffix in TABLES or is_named
        may_be_test = may_list or (is_inside and suffix not in UNLABELLED | NOTES)
        is_alone = len(file.parts) == 1 and suffix not in PICTURES
        name = file if may_list or is_alone else Path(*file.parts[:-1][:1], f"*{file.suffix}")
        counts[str(name), may_be_test and not data.ignores(file)] += 1
    return [Unread(*what, count) for what, count in counts.items()]
