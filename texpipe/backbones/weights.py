"""Finding pretrained weights, checking them, and keeping them in a model file."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from texpipe.backbones import REVISIONS
from texpipe.core.errors import InputError
from texpipe.core.network import is_offline

if TYPE_CHECKING:
    import torch

_TENSORS, _CONFIG = "model.safetensors", "config.json"
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w.-]+))?")
_PATIENCE = 5  # Seconds for the hub to answer.
_SCALES, _DIGEST = ":scales", "sha256:"


class NotAtHand(InputError):
    """Weights that are not on this machine and cannot be downloaded now. A default model goes on without them."""


class Source(NamedTuple):
    folder: Path
    revision: str  # The hub's commit, or a digest of the file in a user's folder.


def _from_hub(name: str, revision: str) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError

    cached = [hub.try_to_load_from_cache(name, file, revision=revision) for file in (_CONFIG, _TENSORS)]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[1])).parent
    if is_offline():
        raise NotAtHand(f"The weights of {name} are not on this machine, and TEXPIPE_OFFLINE forbids downloading them.")
    try:
        # A download keeps trying for half a minute when there is no network. This asks once.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, _TENSORS, revision=revision), timeout=_PATIENCE)
        hub.hf_hub_download(name, _CONFIG, revision=revision)
        return Path(hub.hf_hub_download(name, _TENSORS, revision=revision)).parent
    except (RepositoryNotFoundError, RevisionNotFoundError) as error:
        raise NotAtHand(f"{name} is neither a folder nor a public model at revision {revision}. Check it.") from error
    except Exception as error:  # The hub passes on the errors of whichever HTTP library its version uses.
        reason = type(error).__name__
        raise NotAtHand(
            f"The weights of {name} are not on this machine, and the download failed ({reason})."
        ) from error


def locate(name: str | os.PathLike[str]) -> Source:
    """Where the weights are of a folder, or of a hub's `owner/model` or `owner/model@revision`, downloaded if new."""
    folder = Path(name).expanduser()
    if not folder.is_dir() and (match := _HUB_NAME.fullmatch(str(name))):
        folder = _from_hub(match[1], match[2] or REVISIONS.get(match[1], "main"))
        return Source(folder, folder.name)
    if not ((folder / _TENSORS).is_file() and (folder / _CONFIG).is_file()):
        raise InputError(f"The backbone {name} is not a folder with {_TENSORS} and {_CONFIG}. Check it.")
    with (folder / _TENSORS).open("rb") as file:
        return Source(folder.absolute(), _DIGEST + hashlib.file_digest(file, "sha256").hexdigest())


def pinned(name: str | os.PathLike[str]) -> str:
    """A name for the same weights that holds in any folder and on any day."""
    folder, revision = locate(name)
    return str(folder) if revision.startswith(_DIGEST) else f"{str(name).partition('@')[0]}@{revision}"


@dataclass(frozen=True, eq=False, repr=False)
class Weights:
    """A network's tensors. They are never changed, so copies of an estimator share them."""

    name: str
    revision: str
    config: dict[str, Any]
    stored: dict[str, np.ndarray]  # float32, or int8 beside a scale for each output.
    _on_device: dict[str, dict[str, torch.Tensor]] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return f"Weights({self.name}@{self.revision})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Weights, (self.name, self.revision, self.config, self.stored)

    @classmethod
    def load(cls, name: str | os.PathLike[str]) -> Self:
        """From wherever `locate` finds them."""
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        folder, revision = locate(name)
        try:
            config, tensors = json.loads((folder / _CONFIG).read_bytes()), load_file(folder / _TENSORS)
        except (SafetensorError, ValueError) as error:
            raise InputError(f"The backbone in {folder} is damaged ({error}). Delete it and fetch it again.") from error
        return cls(str(name), revision, config, {key: value.float().numpy() for key, value in tensors.items()})

    def select(self, shapes: Mapping[str, tuple[int, ...]]) -> Self:
        """Only the tensors that a network needs, each of which must be there, finite, and of its shape."""
        for key, shape in shapes.items():
            if key not in self.stored:
                raise InputError(f"The backbone {self.name} lacks the tensor {key}. Check that it is the right model.")
            if (tensor := self.stored[key]).shape != shape:
                raise InputError(
                    f"The backbone {self.name} has {key} of shape {tensor.shape}, where {shape} is needed."
                )
            if not np.isfinite(tensor).all():
                raise InputError(f"The backbone {self.name} has NaN or infinite values in {key}. Fetch it again.")
        kept = {key: value for key, value in self.stored.items() if key.removesuffix(_SCALES) in shapes}
        return type(self)(self.name, self.revision, self.config, kept)

    def compact(self) -> Self:
        """With matrices and kernels in 8 bits. Fit with these, and a model predicts the same once it is saved."""
        stored = dict(self.stored)
        for key, value in self.stored.items():
            if key.endswith("weight") and value.ndim > 1 and value.dtype != np.int8:
                scales = np.abs(value).max(axis=tuple(range(1, value.ndim)), keepdims=True).clip(1e-30) / 127
                stored[key], stored[key + _SCALES] = np.rint(value / scales).astype(np.int8), scales
        return type(self)(self.name, self.revision, self.config, stored)

    def tensors(self, device: str) -> dict[str, torch.Tensor]:
        """As float32 on a device, made once."""
        import torch

        if device not in self._on_device:
            self._on_device[device] = {
                key: torch.from_numpy(value * self.stored.get(key + _SCALES, np.float32(1))).to(device)
                for key, value in self.stored.items()
                if value.ndim and not key.endswith(_SCALES)
            }
        return self._on_device[device]

    def whole(self, key: str) -> tuple[np.ndarray, np.ndarray]:
        """A compact matrix (N, K) and its scales (N,)."""
        return self.stored[key], self.stored[key + _SCALES].ravel()

    def arrays(self) -> dict[str, Any]:
        """For a model file."""
        return self.stored | {
            "about": json.dumps({"name": self.name, "revision": self.revision, "config": self.config})
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        stored = dict(arrays)
        return cls(**json.loads(str(stored.pop("about"))), stored=stored)
