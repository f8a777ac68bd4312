"""The layers of settings: config.yaml, files and assignments."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from texpipe.core.errors import InputError

# The Snakefile of a checkout is preferred, since an editable install's packaged copy is frozen.
_CHECKOUT = Path(__file__).parents[2]
WORKFLOW_ROOT = _CHECKOUT if (_CHECKOUT / "rules" / "mixer.smk").exists() else Path(__file__).parent / "packaged"


def merge(base: Mapping[str, Any], overlay: Mapping[str, Any]) -> dict[str, Any]:
    """Sections merge deeply, and an empty one changes nothing; other values are replaced."""
    merged = dict(base)
    for key, value in overlay.items():
        if isinstance(merged.get(key), Mapping) and isinstance(value, Mapping | None):
            value = merge(merged[key], value or {})
        merged[key] = value
    return merged


def _parse(text: str | bytes, origin: object) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from error


def read_layer(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such config file. Check the path.")
    layer = _parse(path.read_bytes(), path) or {}
    if not isinstance(layer, dict):
        raise InputError(f"{path} must hold 'key: value' lines, as config.yaml does.")
    return layer


def parse_assignment(assignment: str) -> dict[str, Any]:
    """Turn "a.b=1" into {"a": {"b": 1}}."""
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set needs key.sub=value, not {assignment!r}.")
    # To YAML, a colour such as #ff0000 is a comment.
    return nested(key.strip(), text if text.startswith("#") else _parse(text, f"The value of --set {key}"))


def nested(key: str, value: Any) -> dict[str, Any]:
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def merged(layers: Sequence[Mapping[str, Any]] = ()) -> dict[str, Any]:
    """config.yaml, then each layer over it."""
    values = read_layer(WORKFLOW_ROOT / "config.yaml")
    for layer in layers:
        values = merge(values, layer)
    return values
