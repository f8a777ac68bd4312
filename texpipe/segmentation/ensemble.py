"""Training the segmenter's networks side by side."""

import copy
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

from texpipe.segmentation.networks.base import Network
from texpipe.segmentation.sampling import ExampleMosaics
from texpipe.segmentation.training import Examples, Trainer

_MAX_WORKERS = 4  # Each holds its own patches and activations.


def train_members(
    make_trainer: Callable[[int], Trainer], members: Sequence[int], mosaics: ExampleMosaics, checkpoint: Path | None
) -> list[Any]:
    """These networks are too small to keep several threads busy, so each thread trains its own."""
    is_over, threads = threading.Event(), torch.get_num_threads()

    def train(member: int, trainer: Trainer) -> Network:
        own = copy.copy(mosaics)

        def draw(random: np.random.Generator, step: int) -> Examples:
            if is_over.is_set():  # Ctrl-C reaches only the main thread.
                raise CancelledError
            return own.batch(member, random, step)

        path = checkpoint.with_stem(f"{checkpoint.stem}-{member}") if checkpoint and member else checkpoint
        return trainer.run(draw, checkpoint=path)

    workers = max(1, min(threads, len(members), _MAX_WORKERS))
    with torch.random.fork_rng(devices=[]), ThreadPoolExecutor(workers) as pool:
        trainers = [make_trainer(member) for member in members]  # Before any thread touches torch's generator.
        try:
            torch.set_num_threads(threads // workers)
            return list(pool.map(train, members, trainers))
        finally:
            is_over.set()
            torch.set_num_threads(threads)
