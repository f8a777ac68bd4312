"""The error for mistakes that the user can put right."""

from collections.abc import Sequence


class InputError(ValueError):
    """Bad input. The message names the file or setting and the remedy; commands exit with code 2."""


def refuse(problems: Sequence[str]) -> None:
    """Raise one error that lists all of `problems`, if there are any."""
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        raise InputError("\n  ".join([f"{len(problems)} problems:", *problems]))
