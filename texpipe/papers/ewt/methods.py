"""The tables' methods, by name: a network behind a prefix for its input, or a baseline."""

from typing import Literal

from texpipe.papers.ewt.networks import ARCHITECTURES, BASELINES

InputKind = Literal["pixels", "curvelets", "signed"]

PREFIXES: dict[InputKind, str] = {"curvelets": "ewt_", "signed": "signed_", "pixels": ""}
OWN_WITHOUT_WEIGHTS = "texpipe_without_weights"  # What the baseline "texpipe" is called if it could get none.

_TITLES = {"pixels": "{}", "curvelets": "EWT-{}", "signed": "{} on signed curvelets (departure)"}


def split_method(method: str) -> tuple[InputKind, str]:
    """Its input, and its network or baseline."""
    return next((kind, method.removeprefix(prefix)) for kind, prefix in PREFIXES.items() if method.startswith(prefix))


def method_title(method: str) -> str:
    if method == OWN_WITHOUT_WEIGHTS:
        return f"{method_title('texpipe')}, without weights"
    kind, name = split_method(method)
    return _TITLES[kind].format((ARCHITECTURES | BASELINES)[name].title)
