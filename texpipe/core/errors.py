"""The error for mistakes that the user can put right."""

import errno
from collections.abc import Sequence


class InputError(ValueError):
    """Bad input. The message names the file or setting and the remedy; commands exit with code 2."""


def refuse(problems: Sequence[str]) -> None:
    """Raise one error that lists all of `problems`, if there are any."""
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        raise InputError("\n  ".join([f"{len(problems)} problems:", *problems]))


def explain(error: InputError | OSError) -> str:
    """A short message for a mistake, or for a fault of the file system."""
    if isinstance(error, InputError):
        return str(error)
    where = f" at {error.filename}" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full{where}. Free some space and run the same command again."
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return f"No permission{where}. Change the permissions, or choose another folder."
    return str(error)
