"""scikit-learn's conventions, by its own checks where they can be given images."""

import numpy as np
import pytest
import sklearn
from helpers import labelled_crops
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from texpipe import CLBP, InputError, TextureClassifier
from texpipe.descriptors import DESCRIPTORS
from texpipe.descriptors.base import make_descriptor

IMAGES, LABELS = labelled_crops(32, 5)


@pytest.mark.parametrize("name", [*DESCRIPTORS, "classifier"])
def test_checks_that_need_no_data(name):
    estimator = TextureClassifier() if name == "classifier" else make_descriptor(name, {}, "auto")
    for check in [
        "estimator_cloneable",
        "estimator_repr",
        "estimator_tags_renamed",
        "valid_tag_types",
        "mixin_order",
        "set_params",
        "no_attributes_set_in_init",
        "get_params_invariance",
        "parameters_default_constructible",
        "do_not_raise_errors_in_init_or_set_params",
    ]:
        getattr(estimator_checks, f"check_{check}")(name, estimator)


def pictures(table):
    """The checks make tables, so each row is drawn as an image."""
    return [np.resize(np.asarray(row, float), (16, 17)) for row in np.asarray(table)]


class TableClassifier(TextureClassifier):
    def fit(self, X, y):
        return super().fit(pictures(X), y)

    def _verdicts(self, images, masks):
        return super()._verdicts(pictures(images), masks)


class TableDescriptor(CLBP):
    def fit(self, X, y=None):
        return super().fit(pictures(X))

    def transform(self, X, masks=None):
        return super().transform(pictures(X))


FOR_ALL = (
    "estimators_fit_returns_self estimators_overwrite_params dont_overwrite_parameters dict_unchanged fit_idempotent "
    "estimators_pickle methods_subset_invariance methods_sample_order_invariance pipeline_consistency "
    "readonly_memmap_input estimators_dtypes f_contiguous_array_estimator "
)


@pytest.mark.parametrize(
    ("estimator", "checks"),
    [
        (TableClassifier("clbp"), FOR_ALL + "estimators_unfitted classifiers_regression_target classifiers_one_label"),
        (TableDescriptor(), FOR_ALL + "transformers_unfitted_stateless set_output_transform"),
    ],
    ids=["classifier", "descriptor"],
)
def test_checks_with_data(estimator, checks):
    for check in checks.split():
        getattr(estimator_checks, f"check_{check}")(type(estimator).__name__, estimator)


def test_tables_come_out_with_names():
    pipeline = make_pipeline(CLBP(), StandardScaler()).set_output(transform="pandas")
    table = pipeline.fit_transform(IMAGES)
    assert table.columns.tolist() == pipeline.get_feature_names_out().tolist() == [f"f{at}" for at in range(200)]
    assert len(CLBP().fit([np.zeros((20, 20, 3))]).get_feature_names_out()) == 600
    with sklearn.config_context(transform_output="pandas"):
        assert CLBP().transform(np.stack(IMAGES)).shape == (15, 200)
        assert TextureClassifier("clbp").fit(IMAGES, LABELS).score(IMAGES, LABELS) > 0.9


def test_masks_reach_score_and_fit_transform():
    model = TextureClassifier("invariants").fit(IMAGES, LABELS)
    mixed = [np.hstack([image, IMAGES[0], IMAGES[1], IMAGES[2]]) for image in IMAGES]
    masks = [np.broadcast_to(np.arange(128) < 32, (32, 128))] * len(mixed)
    assert model.score(mixed, LABELS, masks=masks) == model.score(IMAGES, LABELS) > model.score(mixed, LABELS)
    np.testing.assert_allclose(CLBP().fit_transform(mixed, masks=masks), CLBP().transform(IMAGES))


@pytest.mark.parametrize("blank", [None, np.nan, ""])
def test_a_missing_label_is_refused(blank):
    with pytest.raises(InputError, match="labels are missing"):
        TextureClassifier().fit(IMAGES, [*LABELS[1:], blank])
