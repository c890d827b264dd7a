"""What a script's `train` returns, as tensors that can be stored, and back. Nothing is pickled."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from trainables.interface import State
from trainables.lazy import np, torch
from trainables.settings import InputError, Json

OUTLINE = "(outline)"
"""The tensor of a script's state that holds, as JSON, how the other tensors were nested."""
SEQUENCES = {"list": list, "tuple": tuple}


def to_state(value: Any) -> State:
    """Flatten what a script's `train` returned into tensors.

    In the outline, a plain value stands for itself and anything else is `{kind: content}`. An
    array's content is its name in the state, such as `state['model']['bias']`.
    """
    tensors: dict[str, torch.Tensor] = {}
    text = json.dumps(_outline(value, "state", tensors)).encode()
    state = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    return {**state, OUTLINE: torch.frombuffer(bytearray(text), dtype=torch.uint8)}


def from_state(state: State) -> Any:
    """What `to_state` was given, in the state's own memory. The untrained state is None."""
    if not state:
        return None
    return _rebuild(json.loads(state[OUTLINE].numpy().tobytes()), state)


# These two are not closures: one that calls itself is a reference cycle, and would keep a large
# state in memory until the next garbage collection.


def _outline(value: Any, name: str, tensors: dict[str, Any]) -> Json:
    """The value's outline. Its arrays are added to `tensors`."""
    if isinstance(value, torch.Tensor):
        tensors[name] = value.detach()
        return {"tensor": name}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        tensors[name] = torch.from_numpy(np.require(np.asarray(value), requirements=["C", "W"]))
        return {"number" if isinstance(value, np.generic) else "array": name}
    # A defaultdict or a named tuple would come back as something that acts otherwise.
    is_special = isinstance(value, defaultdict) or hasattr(value, "_fields")
    if isinstance(value, Mapping) and not is_special:
        keys = [key.item() if isinstance(key, np.generic) else key for key in value]
        pairs = [
            [_outline(key, name, tensors), _outline(value[key], f"{name}[{key!r}]", tensors)]
            for key in keys
        ]
        return {"dict": pairs}
    for kind, sequence in SEQUENCES.items():
        if isinstance(value, sequence) and not is_special:
            return {
                kind: [_outline(item, f"{name}[{at}]", tensors) for at, item in enumerate(value)]
            }
    if isinstance(value, str | int | float | None):
        return value
    remedy = "its .state_dict()" if hasattr(value, "state_dict") else "what it takes to make it"
    raise InputError(
        f"train returned a {type(value).__name__} as {name}; return {remedy} instead. A state "
        "holds tensors, arrays of numbers, numbers, text and None, in plain dicts, lists "
        "and tuples."
    )


def _rebuild(outline: Json, state: State) -> Any:
    if not isinstance(outline, dict):
        return outline
    [(kind, content)] = outline.items()
    if kind == "dict":
        return {_rebuild(key, state): _rebuild(item, state) for key, item in content}
    if kind in SEQUENCES:
        return SEQUENCES[kind](_rebuild(item, state) for item in content)
    if kind == "tensor":
        return state[content]
    if kind == "number":
        return state[content].numpy()[()]  # The NumPy scalar in an array of no dimensions
    return state[content].numpy()[...]
