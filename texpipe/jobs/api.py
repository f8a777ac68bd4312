"""The jobs for Python. `settings` are the command's options, and any other key of their sections in config.yaml.

Without `out`, the files lie in a temporary folder for as long as the result lives.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from texpipe.core.errors import InputError
from texpipe.io.store import PathLike
from texpipe.jobs.commands import classify_job, defects_job, features_job, predict_job, segment_job
from texpipe.jobs.config import JobConfig
from texpipe.jobs.models import model_kind
from texpipe.jobs.results import Classification, Defects, Features, ModelResult, Segmentation
from texpipe.jobs.runner import Job, run

Paths = PathLike | Iterable[PathLike]


def _path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"A job takes paths, not a {type(path).__name__}. For arrays, use the estimators' fit and predict."
        )
    return Path(path)


def _paths(paths: Paths) -> list[Path]:
    return [_path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _run(
    make: Callable[[JobConfig], Job], out: PathLike | None, settings: dict[str, Any]
) -> tuple[Path, list[str], object]:
    scratch = TemporaryDirectory(prefix="texpipe-")
    folder = Path(scratch.name, "out") if out is None else _path(out)
    config = JobConfig.of(settings | {"output": folder})
    job = make(config)
    if not job.samples and not job.problems:
        raise InputError("There are no images. Name some.")
    return folder.absolute(), run(job, config) or [], scratch


def classify(samples: PathLike, out: PathLike | None = None, **settings: Any) -> Classification:
    """Measure how well the classes of a folder or sheet can be told apart, and fit a model."""
    done = _run(lambda config: classify_job(_path(samples), config), out, settings)
    return Classification(*done, done[0] / "model.h5", settings.get("device", "auto"))


def segment(examples: PathLike, images: Paths = (), out: PathLike | None = None, **settings: Any) -> Segmentation:
    """Learn from a folder or sheet of examples, and label every pixel of the images."""
    done = _run(lambda config: segment_job(_path(examples), _paths(images), config), out, settings)
    return Segmentation(*done, done[0] / "model.h5", settings.get("device", "auto"))


def defects(good: PathLike, images: Paths, out: PathLike | None = None, **settings: Any) -> Defects:
    """Learn what is normal from a folder or sheet of good images, and find the flaws in others."""
    done = _run(lambda config: defects_job(_path(good), _paths(images), config), out, settings)
    return Defects(*done, done[0] / "model.h5", settings.get("device", "auto"))


def predict(
    model: Any, images: Paths, out: PathLike | None = None, **settings: Any
) -> Classification | Segmentation | Defects:
    """Apply a model: a path, a fitted estimator, or an earlier job's result."""
    kept = TemporaryDirectory(prefix="texpipe-")
    if is_saved := isinstance(model, ModelResult | str | os.PathLike):
        path = model.model_path if isinstance(model, ModelResult) else Path(model)
    else:
        model.save(path := Path(kept.name, "model.h5"))

    def make(config: JobConfig) -> Job:
        job = predict_job(path, _paths(images), config)
        # A model in memory has no path by which the output folder could know it again.
        return job if is_saved else job._replace(roots=job.roots[1:])

    folder, summary, scratch = _run(make, out, settings)
    kind = (
        Segmentation if (name := model_kind(path)) == "segmenter" else Defects if name == "detector" else Classification
    )
    return kind(folder, summary, (scratch, kept, model), path.absolute(), settings.get("device", "auto"))


def features(images: Paths, out: PathLike | None = None, **settings: Any) -> Features:
    """Each image's descriptor."""
    return Features(*_run(lambda config: features_job(_paths(images), config), out, settings))
