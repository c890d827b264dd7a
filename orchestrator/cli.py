"""What all the commands share: `key=value` arguments, `--help`, errors and exit statuses."""

import errno
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from typing import TypeVar

from orchestrator.study.fields import build
from orchestrator.study.layers import Layer, argument_layer, merge
from trainables import InputError, Settings

SUCCESS, STAGES_FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
HELP_FLAGS = ("-h", "--help")
REFUSED_BY_THE_SYSTEM = {
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT),
    *(errno.EIO, errno.ESTALE, errno.ENAMETOOLONG, errno.ELOOP, errno.EPIPE),
}
"""Faults of the user's disks and paths. Any other OSError, such as a file that is missing though
nobody checked for it, is a bug and keeps its traceback."""
S = TypeVar("S", bound=Settings)
Command = Callable[[Sequence[str]], int]
"""From its arguments to its exit status."""
Usage = str | Callable[[Sequence[str]], str] | None
"""The text of `--help`, or a function that makes it from the other arguments."""


def command(usage: Usage) -> Callable[[Command], Command]:
    """Makes a `main` of a function, as `run_command` runs it."""
    return lambda function: partial(run_command, function, usage=usage)


def run_command(function: Command, arguments: Sequence[str], usage: Usage = None) -> int:
    """The command's exit status. What the user can put right is shown without a traceback."""
    # Slurm and Kubernetes end a job with SIGTERM, which is no more of a crash than Ctrl-C is.
    on_sigterm = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        others = [argument for argument in arguments if argument not in HELP_FLAGS]
        if usage and len(others) < len(arguments):
            print(usage(others) if callable(usage) else usage)
            return SUCCESS
        return function(arguments)
    except (InputError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in REFUSED_BY_THE_SYSTEM:
            raise
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("\nInterrupted. The same command continues from here.", file=sys.stderr)
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, on_sigterm or signal.SIG_DFL)


def read_options(
    options: type[S], arguments: Sequence[str], spell_out: Callable[[Layer], Layer] = dict
) -> S:
    """Read arguments as a study's are read. `spell_out` undoes a command's shorthands in each."""
    # A name or a path is taken as typed, even if it looks like YAML, as `[old]/scores.csv` does.
    names = {field.name for field in fields(options) if field.type is str}
    as_typed, layers = {}, [Layer()]
    for argument in arguments:
        key, _, text = argument.partition("=")
        if key in names and text:
            as_typed[key] = text
        else:
            layers.append(spell_out(argument_layer(argument)))
    return build(options, merge(layers) | as_typed)
