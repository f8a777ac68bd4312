"""Planning steps that apply a segmenter or a detector, with a folder of results for each image."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from texpipe.core.errors import refuse
from texpipe.core.intensity import Profile
from texpipe.io.manifest import Sample
from texpipe.io.regions import Treatment
from texpipe.jobs.config import JobConfig
from texpipe.jobs.inputs import Digests, inspect, shards
from texpipe.jobs.runner import Outline
from texpipe.jobs.steps import Needs, Workspace, is_done


class Model(NamedTuple):
    """It may be yet to be fitted."""

    path: Path
    key: str
    profile: Profile
    treatment: Treatment
    usual_mask: np.ndarray | None = None
    fitted_by: Path | None = None

    @classmethod
    def saved(cls, path: Path, estimator: Any, config: JobConfig, digests: Digests) -> Self:
        return cls(
            path.absolute(), digests[str(path)], estimator.profile_, config.treatment(estimator), estimator.mask_
        )


class Application:
    """`how` is all that decides an image's results, beside the model. Each sample comes with the stem of its files."""

    def __init__(
        self, model: Model, how: Any, named: Iterable[tuple[Sample, str]], workspace: Workspace, digests: Digests
    ) -> None:
        self.model, self.workspace = model, workspace
        images = [
            (sample, stem, workspace.folder("image", model.key, how, sample, stem, digests.of([sample])))
            for sample, stem in named
        ]
        self.pending = [image for image in images if not is_done(image[2])]
        self.folders = [folder for _, _, folder in images]
        self.outline = Outline(model.key, {folder: digests[sample.path] for sample, _, folder in images})

    def inspect[Found](self, look: Callable[[Sample], Found], problems: list[str]) -> list[Found]:
        """Of the pending images. Raises if there are any problems."""
        found = [each for _, each in inspect([sample for sample, _, _ in self.pending], look, problems)]
        refuse(problems)
        return found

    def add_shards(
        self, step: Callable[..., None], sizes: Sequence[int], needs: Callable[[Sequence[int]], Needs], **arguments: Any
    ) -> list[Path]:
        """Returns the steps that a summary must wait for."""
        after = [self.model.fitted_by] if self.model.fitted_by else []
        return after + [
            self.workspace.add(
                step, needs(sizes[part]), after, model=self.model.path, images=self.pending[part], **arguments
            )
            for part in shards(sizes)
        ]
