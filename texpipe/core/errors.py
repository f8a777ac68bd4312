"""The error for mistakes that the user can put right."""

import errno
from collections.abc import Callable, Sequence


class InputError(ValueError):
    """Bad input. The message names the file or setting and the remedy; commands exit with code 2."""

    problems: Sequence[str] = ()  # Where it lists several.


def refuse(problems: Sequence[str]) -> None:
    """Raise one error that lists all of `problems`, if there are any."""
    problems = list(dict.fromkeys(problems))
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        error = InputError("\n  ".join([f"{len(problems)} problems:", *problems]))
        error.problems = problems
        raise error


def collect[Result](problems: list[str], function: Callable[..., Result], *arguments: object) -> Result | None:
    """Call `function`, and note its complaint instead of stopping at it."""
    try:
        return function(*arguments)
    except InputError as error:
        problems += error.problems or [str(error)]
        return None


def explain(error: InputError | OSError | MemoryError) -> str:
    """A short message for a mistake, or for a machine's limit."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"Out of memory{f' for {error}' if str(error) else ''}. Give the job more, or cut the images into parts."
    where = f" at {error.filename}" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full{where}. Free some space and run the same command again."
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return f"No permission{where}. Change the permissions, or choose another folder."
    return str(error)
