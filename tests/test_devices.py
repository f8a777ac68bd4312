"""The paths that a GPU takes, without one. PyTorch's `meta` device refuses to be mixed with the CPU, as CUDA does."""

import numpy as np
import pytest
import torch
from helpers import TEXTURES

from texpipe import CurveletBank, InputError
from texpipe.core import device
from texpipe.curvelet import CurveletFeatures
from texpipe.curvelet.settings import Energy

BANK = CurveletBank([0.5, 1.4], [-1.5, -0.4, 0.3], "cpu")
IMAGE = TEXTURES["gravel"][:101, :120].astype(np.float32)


def test_the_gpu_path_of_the_curvelets_gives_the_cpus_features(monkeypatch):
    expected = BANK.transform(IMAGE), CurveletFeatures(BANK).transform(IMAGE)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert len(list(BANK.channels(torch.from_numpy(IMAGE)))) == 3
    np.testing.assert_allclose(BANK.transform(IMAGE), expected[0], atol=1e-3)
    np.testing.assert_allclose(CurveletFeatures(BANK).transform(IMAGE), expected[1], atol=1e-3)


def test_curvelet_features_stay_on_their_device():
    features = CurveletFeatures(BANK, Energy(window=5, log=True))(torch.from_numpy(IMAGE).to("meta"))
    assert features.is_meta and features.shape == (6, 101, 120)


def test_a_card_that_this_torch_cannot_run_is_passed_over(monkeypatch):
    def ones(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(device, "_cuda_devices", lambda: 1)
    monkeypatch.setattr(device, "_runs_kernels", device._runs_kernels.__wrapped__)
    monkeypatch.setattr(torch, "ones", ones)
    assert device.resolve_device("auto") == "cpu"
    with pytest.raises(InputError, match="cannot run on 'cuda'"):
        device.resolve_device("cuda")
