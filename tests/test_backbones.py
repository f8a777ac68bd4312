"""Weights, and the networks against the `transformers` library."""

import socket
import time
from functools import reduce

import numpy as np
import pytest
import torch
from helpers import TEXTURES
from huggingface_hub import constants as hub
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from transformers import ConvNextConfig, ConvNextModel, Dinov2Config, Dinov2Model

from texpipe import InputError
from texpipe.backbones import CONVNEXT, DINOV2, REVISIONS
from texpipe.backbones.convnext import ConvNext
from texpipe.backbones.dinov2 import Dinov2
from texpipe.backbones.integers import IntegerLinear, Rounded, has_integer_products
from texpipe.backbones.rounding import RoundingDinov2
from texpipe.backbones.weights import NotAtHand, Weights, locate
from texpipe.descriptors.views import imagenet_inputs
from texpipe.io.store import load_h5, save_h5

INPUTS = torch.randn(2, 3, 42, 70, generator=torch.Generator().manual_seed(0))


def small_dinov2(folder, dtype=torch.float32, **config):
    torch.manual_seed(0)
    model = Dinov2Model(
        Dinov2Config(hidden_size=32, num_hidden_layers=3, num_attention_heads=2, image_size=56, **config)
    )
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.to(dtype).save_pretrained(folder)
    return model.float().eval()


@pytest.mark.parametrize(("dtype", "swiglu"), [(torch.float32, False), (torch.bfloat16, False), (torch.float16, True)])
def test_states_match_the_oracle(tmp_path, monkeypatch, dtype, swiglu):
    oracle = small_dinov2(tmp_path / "my/model", dtype, use_swiglu_ffn=swiglu)
    monkeypatch.chdir(tmp_path)
    states = Dinov2(Weights.load("my/model")).states(INPUTS, [3, 1])
    expected = oracle(INPUTS, output_hidden_states=True).hidden_states
    torch.testing.assert_close(states, [expected[3], expected[1]], atol=1e-4, rtol=1e-4)
    output = Dinov2(Weights.load("my/model")).normalised(expected[3])
    torch.testing.assert_close(output, oracle(INPUTS).last_hidden_state)


def test_the_default_matches_the_oracle_and_survives_compaction(pretrained):
    weights = Weights.load(DINOV2)
    assert weights.revision == REVISIONS[DINOV2]
    expected = Dinov2Model.from_pretrained(locate(DINOV2).folder)(INPUTS, output_hidden_states=True).hidden_states[12]
    torch.testing.assert_close(Dinov2(weights).states(INPUTS, [12])[0], expected, atol=1e-3, rtol=1e-3)
    assert (Dinov2(weights.compact()).states(INPUTS, [12])[0] - expected).norm() < 0.1 * expected.norm()


@pytest.mark.skipif(not has_integer_products("cpu"), reason="no x86 processor")
@given(st.integers(1, 40), st.integers(1, 70), st.integers(0, 99))
def test_integer_layers_err_by_their_rounding_alone(count, width, seed):
    """With the largest weights, which would overflow AVX2's sums, and a channel that is huge in every token."""
    random = np.random.default_rng(seed)
    whole, scales = random.choice(np.int8([-127, 127, 3]), (9, width)), random.random(9, np.float32)
    tokens, bias = random.uniform(-1, 1, (count, width)).astype(np.float32), random.random(9, np.float32)
    tokens[:, 0] += 100
    found = IntegerLinear(whole, scales, bias)(Rounded.of(torch.from_numpy(tokens))).numpy()
    weights = whole * scales[:, None].astype(float)
    half_steps = 4 / 127 / 2 + 102 / 127**2 / 2
    assert (np.abs(found - tokens @ weights.T - bias) <= half_steps * np.abs(weights).sum(axis=1)).all()


def test_rounding_keeps_the_tokens_of_a_texture(pretrained):
    weights, image = Weights.load(DINOV2).compact(), imagenet_inputs(TEXTURES["brick"][:140, :140, None])[None]
    exact, rounded = (kind(weights).maps(image, [8])[0] for kind in (Dinov2, RoundingDinov2))
    assert (rounded - exact).norm() < 0.2 * (exact - exact.mean((2, 3), keepdim=True)).norm()


def test_convnext_matches_the_oracle(pretrained):
    network, oracle = ConvNext(Weights.load(CONVNEXT)), ConvNextModel(ConvNextConfig()).eval()
    names = {"stem.0": "embeddings.patch_embeddings", "stem.1": "embeddings.layernorm", "stages": "encoder.stages"}
    names |= {"blocks": "layers", "conv_dw": "dwconv", ".norm": ".layernorm", "mlp.fc": "pwconv"}
    names |= {"gamma": "layer_scale_parameter", "downsample": "downsampling_layer"}
    tensors = network.weights.tensors("cpu")
    renamed = {reduce(lambda key, pair: key.replace(*pair), names.items(), key): tensors[key] for key in tensors}
    assert not oracle.load_state_dict(renamed, strict=False).unexpected_keys
    expected = oracle(INPUTS, output_hidden_states=True).hidden_states[3]
    torch.testing.assert_close(network.maps(INPUTS)[-1], expected, atol=1e-3, rtol=1e-3)


def test_compact_weights_are_stored_exactly(tmp_path):
    small_dinov2(tmp_path)
    full = Weights.load(tmp_path)
    network = Dinov2(full.compact())
    save_h5(tmp_path / "model.h5", "test", network.weights.arrays())
    restored = Weights.from_arrays(load_h5(tmp_path / "model.h5", "test")[0])
    assert restored.revision == full.revision
    assert restored.stored["encoder.layer.0.mlp.fc1.weight"].dtype == np.int8
    assert torch.equal(Dinov2(restored).states(INPUTS, [3])[0], network.states(INPUTS, [3])[0])


@pytest.mark.parametrize(
    ("tensor", "message"), [(None, "lacks"), (torch.ones(3), "of shape"), (torch.full((32,), torch.nan), "NaN")]
)
def test_a_faulty_tensor_is_an_error(tmp_path, tensor, message):
    small_dinov2(tmp_path)
    revision = locate(tmp_path).revision
    tensors = load_file(tmp_path / "model.safetensors") | {"encoder.layer.1.norm2.bias": tensor}
    save_file({key: each.clone() for key, each in tensors.items() if each is not None}, tmp_path / "model.safetensors")
    assert locate(tmp_path).revision != revision
    with pytest.raises(InputError, match=message):
        Dinov2(Weights.load(tmp_path))


def test_a_cut_file_is_named(tmp_path):
    small_dinov2(tmp_path)
    (tmp_path / "model.safetensors").write_bytes((tmp_path / "model.safetensors").read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        Weights.load(tmp_path)


def test_no_network_is_noticed_at_once(monkeypatch):
    with pytest.raises(NotAtHand, match="TEXPIPE_OFFLINE"):
        locate(DINOV2)
    monkeypatch.delenv("TEXPIPE_OFFLINE")
    monkeypatch.setattr(hub, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with socket.socket() as deaf:  # The port is ours, and refuses connections.
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setattr(hub, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
        start = time.monotonic()
        with pytest.raises(NotAtHand, match="ConnectError"):
            locate(DINOV2)
    assert time.monotonic() - start < 5
