"""Stages of the EWT-FCNT paper's experiments that run on PyTorch."""

import pkgutil
import time
from pathlib import Path

import numpy as np
import torch

from texpipe.core.device import has_bfloat16
from texpipe.curvelet.bank import CurveletBank
from texpipe.curvelet.features import CurveletFeatures
from texpipe.curvelet.settings import Energy
from texpipe.io.store import create_h5, load_h5, open_h5, read_json, save_h5, under_prefix, with_prefix, write_json
from texpipe.papers.ewt.inputs import MosaicSet, as_tensor, input_channels, network_input
from texpipe.papers.ewt.problems import Problem
from texpipe.papers.ewt.stages.problems import VALIDATION_MOSAICS, value_channels
from texpipe.segmentation.networks.base import Inputs, Network
from texpipe.segmentation.settings import Optimiser, Schedule
from texpipe.segmentation.training import Trainer


def _features(problem: Problem, bank: Path, energy: Energy, device: str) -> CurveletFeatures:
    boundaries, _ = load_h5(bank, "bank")
    return CurveletFeatures(CurveletBank(**boundaries, device=device), energy, value_channels(problem))


def _mosaic_sets(problem: Problem, mosaics: Path, features: CurveletFeatures | None, device: str) -> list[MosaicSet]:
    """The training set and the validation set."""
    arrays, _ = load_h5(mosaics, "mosaics")
    textures = [as_tensor(texture, device) for texture in problem.textures]
    parts = (slice(-VALIDATION_MOSAICS), slice(-VALIDATION_MOSAICS, None))
    return [MosaicSet(textures, arrays["masks"][part], arrays["recipes"][part], features) for part in parts]


def _build(architecture: str, inputs: list[int], classes: int, width: int) -> Network:
    return pkgutil.resolve_name(architecture)(Inputs(*inputs), classes, width)


def _write_cache(path: Path, training: MosaicSet, count: int) -> None:
    assert training.features is not None
    with create_h5(path, "curvelet features", training.features.settings.model_dump()) as file:
        shape = (count, *training.masks.shape[1:], len(training.features))
        stored = file.create_dataset("features", shape, np.float16)
        for index in range(count):
            stored[index] = training.curvelets(index).contiguous().cpu().numpy()


def cache_features(
    problem: Path, bank: Path, mosaics: Path, energy: Energy, cache_mb: int, device: str, cache: Path
) -> None:
    """Features (n, S, S, K) of as many training mosaics as fit in `cache_mb`; training computes the rest.

    The declared output `cache` holds just their count. The features go beside it, where `predict` can free them
    without making Snakemake retrain every network when one of them needs the features again.
    """
    task = Problem.load(problem)
    features = _features(task, bank, energy, device)
    training, _ = _mosaic_sets(task, mosaics, features, device)
    count = min(len(training), int(cache_mb * 1e6 / (2 * training.masks[0].size * len(features))))
    _write_cache(cache.with_suffix(".h5"), training, count)
    write_json(cache, {"mosaics": count})


def _map_features(cache: Path, training: MosaicSet) -> np.ndarray:
    """Crops are scattered rows, which a memory map reads much faster than HDF5 does."""
    if not (count := read_json(cache)["mosaics"]):
        return np.empty(0)
    if not (path := cache.with_suffix(".h5")).exists():
        _write_cache(path, training, count)
    with open_h5(path, "curvelet features") as file:
        stored = file["features"]
        return np.memmap(path, stored.dtype, "c", stored.id.get_offset(), stored.shape)


def train(
    problem: Path,
    mosaics: Path,
    architecture: str,
    schedule: Schedule,
    optimiser: Optimiser,
    seed: int,
    device: str,
    key: str,
    network: Path,
    energy: Energy | None = None,
    bank: Path | None = None,
    cache: Path | None = None,
) -> None:
    task = Problem.load(problem)
    features = _features(task, bank, energy, device) if bank and energy else None
    training, validation = _mosaic_sets(task, mosaics, features, device)
    inputs = input_channels(task.image.ndim == 3, features)
    layout = {
        "architecture": architecture,
        "inputs": inputs,
        "classes": len(task.textures),
        "width": schedule.width,
    }
    torch.manual_seed(seed)
    untrained = _build(**layout).to(device)  # type: ignore[arg-type]
    trainer = Trainer(untrained, optimiser, schedule.steps, seed, in_bfloat16=has_bfloat16(device))
    if cache:
        training.cache = _map_features(cache, training)
    result = trainer.run(
        lambda random, _: training.batch(random, schedule.batch, schedule.crop),
        [(inputs.float(), labels) for inputs, labels in map(validation.example, range(len(validation)))],
        # Not a declared output, since Snakemake deletes those when a job fails.
        checkpoint=network.with_name(f"checkpoint-{key}.h5"),
    )
    save_h5(network, "network", with_prefix("weights", result.arrays()) | {"curve": trainer.curve}, layout)
    for checkpoint in network.parent.glob("checkpoint-*.h5"):
        checkpoint.unlink()


def predict(
    problem: Path,
    bank: Path,
    networks: list[Path],
    methods: list[str],
    energies: list[Energy | None],
    device: str,
    predictions: Path,
) -> None:
    """Label the test image with each method, timing its features and network after one warm-up."""
    task = Problem.load(problem)
    pixels = as_tensor(task.image, device)
    features = {energy: _features(task, bank, energy, device) if energy else None for energy in set(energies)}
    labels, milliseconds = {}, {}
    for method, energy, path in zip(methods, energies, networks, strict=True):
        arrays, layout = load_h5(path, "network")
        network = _build(**layout).to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        network.load_arrays(under_prefix("weights", arrays))
        for _ in range(2):
            start = time.perf_counter()
            inputs = network_input(pixels, features[energy])
            labels[method] = network.logits(inputs).max(dim=0).indices.byte().cpu().numpy()
            milliseconds[method] = 1000 * (time.perf_counter() - start)
    save_h5(predictions, "labels", labels, milliseconds)
    for cache in predictions.parent.glob("features-*.h5"):
        cache.unlink()
