"""The optional backbone, as a small DINOv2 with random weights in a folder."""

import shutil

import numpy as np
import pytest
import torch
from helpers import TEXTURES, labelled_crops
from safetensors.torch import save_file
from transformers import BertConfig, Dinov2Config, Dinov2Model

import texpipe
from texpipe import InputError, Pretrained


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=3, num_attention_heads=2, patch_size=14, image_size=56)
    Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("backbone"))
    return str(folder)


def test_features_are_the_mean_tokens_of_two_blocks(backbone):
    image = TEXTURES["brick"][:56, :70]
    inputs = (torch.tensor(image[None, ..., None] / 255) - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    states = Dinov2Model.from_pretrained(backbone)(inputs.permute(0, 3, 1, 2).float(), output_hidden_states=True)
    expected = torch.cat([states.hidden_states[block][0, 1:].mean(dim=0) for block in (1, 3)])
    np.testing.assert_allclose(Pretrained(backbone, "cpu").transform([image])[0], expected.detach(), atol=1e-4)


@pytest.mark.parametrize("convert", [np.asarray, lambda x: np.dstack([x.astype(np.uint16) + 500] * 5)])
def test_a_classifier_on_it_learns_and_needs_no_folder_afterwards(backbone, tmp_path, convert):
    (images, labels), (unseen, truth) = labelled_crops(64, 12), labelled_crops(64, 8, start=32)
    images, unseen = [*map(convert, images)], [*map(convert, unseen)]
    model = texpipe.TextureClassifier(Pretrained(folder := shutil.copytree(backbone, tmp_path / "copy")))
    model.fit(images, labels).save(tmp_path / "model.h5")
    shutil.rmtree(folder)
    assert np.array_equal(texpipe.load(tmp_path / "model.h5").predict_proba(unseen), model.predict_proba(unseen))
    assert model.score(unseen, truth) > 0.6


def test_a_segmenter_keeps_its_backbone(backbone, tmp_path):
    images, folder = [texture[:70, :75] for texture in TEXTURES.values()], shutil.copytree(backbone, tmp_path / "copy")
    model = texpipe.TextureSegmenter("fast", backbone=str(folder)).fit(images, [0, 1, 2])
    model.save(tmp_path / "model.h5")
    shutil.rmtree(folder)
    probabilities = model.predict_proba(images[0])
    assert np.array_equal(texpipe.load(tmp_path / "model.h5").predict_proba(images[0]), probabilities)
    assert len(model.committee_.features.transformers) == 1 and model.score(images, [0, 1, 2]) > 0.9


def test_mistakes_get_a_message(backbone, tmp_path):
    BertConfig().save_pretrained(tmp_path)
    save_file({}, tmp_path / "model.safetensors")
    cases = [(str(tmp_path), 1, "bert model"), ("no/such", 1, "OFFLINE")]
    for name, channels, message in [
        *cases,
        (str(tmp_path.parent), 1, "Check it"),
        (str(tmp_path / "no"), 1, "Check it"),
    ]:
        with pytest.raises(InputError, match=message):
            Pretrained(name).transform([np.zeros((28, 28, channels))])
