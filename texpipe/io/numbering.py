"""Whether the numbers in names count examples, as in oak_1, or are part of the classes, as in FeS2."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from texpipe.core.errors import InputError
from texpipe.io.files import composed

_NUMBERED = (
    re.compile(r"(?P<label>.+?)[ _.-]*\(?(?P<number>\d+)\)?"),
    re.compile(r"(?P<number>\d+)[ _.-]*(?P<label>\D.*)"),
)
MANY = 12


def one_spelling(names: Sequence[str]) -> list[str]:
    """The commonest spelling of names that differ only in case, spaces or a full stop. Single letters keep theirs."""

    def key(name: str) -> str:
        return name if len(name) == 1 else " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())

    usual = {key(name): composed(name) for name, _ in reversed(Counter(names).most_common())}
    return [usual[key(name)] for name in names]


def without_counters(names: Sequence[str]) -> list[str]:
    """The names without their numbers, if those count within two classes or more; else as they are."""
    for pattern in _NUMBERED:
        matches = [pattern.fullmatch(name) for name in names]
        labels = one_spelling([match["label"] if match else name for match, name in zip(matches, names, strict=True)])
        sizes, numbers = Counter(labels), [int(match["number"]) for match in matches if match]
        if not 1 < len(sizes) < len(names) or (len(names) <= MANY and any(map(str.isdigit, sizes))):
            continue
        fewest = min(sizes.values())
        if fewest >= 4 or (min(numbers, default=2) <= 1 and (fewest > 1 or len(names) > MANY)):
            return labels
        numbered = Counter(label for label, match in zip(labels, matches, strict=True) if match)
        if max(numbered.values(), default=0) > 1 or 1 in numbers:
            raise InputError("the numbers in its names could count examples or be part of their classes.")
    return list(names)
