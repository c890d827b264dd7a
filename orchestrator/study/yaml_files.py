"""Reading YAML, within limits: a few hundred bytes of aliases can stand for billions of values."""

from pathlib import Path
from typing import Any

import yaml

from trainables import InputError, Json

MAX_DEPTH = 20
MAX_REPEATED = 10_000
"""The most values that a document's aliases may stand for."""
TOO_DEEP = f"values may be nested at most {MAX_DEPTH} deep, and none may hold itself"


class Loader(yaml.SafeLoader):
    """Refuses a document that is past the limits before any of it is built."""

    def compose_document(self) -> Any:
        try:
            root = super().compose_document()
        except RecursionError:
            raise yaml.YAMLError(TOO_DEEP) from None
        seen, repeated, left = set(), 0, [(root, 0)]
        while left:
            node, depth = left.pop()
            repeated += node in seen
            seen.add(node)
            if depth > MAX_DEPTH:
                raise yaml.YAMLError(TOO_DEEP)
            if repeated > MAX_REPEATED:
                raise yaml.YAMLError(f"aliases may repeat at most {MAX_REPEATED:,} values")
            if isinstance(node, yaml.SequenceNode):
                left += [(item, depth + 1) for item in node.value]
            elif isinstance(node, yaml.MappingNode):
                left += [(item, depth + 1) for pair in node.value for item in pair]
        return root


class TextLoader(Loader):
    """YAML's structure, without its guesses at the types of values."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would keep the last of two equal keys without a word."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(None, None, "a key must be a name", key.start_mark)
            if key.value in seen and key.value != "<<":
                raise yaml.MarkedYAMLError(None, None, f"duplicate key {key.value}", key.start_mark)
            seen.add(key.value)
        return node


def read_yaml(file: Path, loader: type[Loader] = Loader) -> Json:
    try:
        with file.open("rb") as stream:
            return yaml.load(stream, loader)
    except (yaml.YAMLError, OSError) as error:
        raise InputError(f"cannot read {file}: {error}") from None
