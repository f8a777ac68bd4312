"""Check CUDA against the CPU, and time both against literal PyTorch. Needs only the library: the data is generated.

Without a GPU, it times the CPU alone and says so.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from common import best_times, heading, row

from texpipe import CurveletBank, Mixer, TextureSegmenter
from texpipe.curvelet import CurveletFeatures

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from literal import literal_mixer

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.integers(256, size=(256, 128, 128, 3), dtype=np.uint8)
SCENE = RANDOM.random((512, 512), np.float32)
BOUNDARIES = np.linspace(0.3, 2.8, 9), np.linspace(-2.3, 0.4, 8)


def check(name: str, device: str, compute: Callable[[str], np.ndarray]) -> str:
    if device == "cpu":
        return ""
    ours, expected = compute(device), compute("cpu")
    error = np.linalg.norm(ours - expected) / np.linalg.norm(expected)
    if not error < 1e-3:
        raise SystemExit(f"{name} differs from its reference by {error:.0e}.")
    return f"{error:.0e}"


def mixer(device: str) -> None:
    images = IMAGES if device == "cuda" else IMAGES[:8]
    error = check("Mixer", device, lambda where: Mixer(device=where).transform(images[:2]))
    ours, literal = best_times(
        lambda: Mixer(device=device).transform(images),
        lambda: [literal_mixer(image, dtype=torch.float32, device=device) for image in images],
        repeats=3,
    )
    row(
        "Mixer, per 128 x 128 image",
        device,
        f"{ours / len(images):.2f}",
        f"{literal / len(images):.2f}",
        literal / ours,
        error,
    )


def curvelets(device: str) -> None:
    features, scene = CurveletFeatures(CurveletBank(*BOUNDARIES, device)), torch.from_numpy(SCENE).to(device)
    filters = torch.from_numpy(features.bank.filters(SCENE.shape)[1:]).to(scene)

    def literal() -> torch.Tensor:
        energy = torch.fft.ifft2(filters * torch.fft.fft2(scene)).real.square().flatten(1)
        variances, axes = torch.linalg.eigh(energy.cov())
        return axes * variances.rsqrt() @ axes.T @ (energy - energy.mean(dim=1, keepdim=True))

    error = check(
        "Curvelet features", device, lambda where: CurveletFeatures(CurveletBank(*BOUNDARIES, where)).transform(SCENE)
    )
    # Reading one value waits for the device.
    ours, theirs = best_times(lambda: features(scene)[0, 0, 0].item(), lambda: literal()[0, 0].item())
    row("Curvelet features, 512 x 512, K = 72", device, f"{ours:.2f}", f"{theirs:.2f}", theirs / ours, error)


def training() -> None:
    textures = [SCENE, (SCENE + np.roll(SCENE, 1, axis=1)) / 2]
    model = TextureSegmenter("fast", device="cuda").fit(textures, [0, 1])
    accuracy = (model.predict(np.hstack(textures)) == (np.arange(1024) >= 512)).mean()
    print(f"\nThe segmenter, trained on {torch.cuda.get_device_name()}: {accuracy:.1%} right")
    if accuracy < 0.95:
        raise SystemExit("It did not learn.")


if __name__ == "__main__":
    heading("task", "device", "texpipe, ms", "literal, ms", "ratio", "difference from the CPU")
    for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
        mixer(device)
        curvelets(device)
    if torch.cuda.is_available():
        training()
    else:
        print("\nThere is no GPU, so CUDA was neither checked nor timed.")
