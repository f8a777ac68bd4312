import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from texpipe import InputError, leave_one_out_lda

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def overlapping(sizes, dimensions, seed=0):
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    means = random.normal(size=(len(sizes), dimensions)) / np.sqrt(dimensions)
    return means[labels] + random.normal(size=(len(labels), dimensions)), labels


@settings(max_examples=60)
@given(
    sizes=st.lists(st.integers(1, 12), min_size=1, max_size=4),
    dimensions=st.integers(2, 45),
    oddity=st.sampled_from(
        ["none", "constant", "collinear", "shifted copy", "spike", "class constant", "nearly collinear"]
    ),
    seed=st.integers(0, 1000),
)
def test_equals_refitting_scikit_learn(sizes, dimensions, oddity, seed):
    features, labels = overlapping([5, 4, *sizes], dimensions, seed)
    extra = {
        "none": np.sin(np.arange(len(labels))),
        "constant": np.full(len(labels), 3.0),
        "collinear": features[:, 0] - 2 * features[:, 1],
        "shifted copy": features[:, 0] + labels,
        "spike": np.arange(len(labels)) == 3,
        "class constant": labels,
        "nearly collinear": features[:, 0] + 2e-4 * np.cos(np.arange(len(labels))),
    }[oddity]
    features = np.column_stack([features, extra])
    expected = cross_val_predict(LinearDiscriminantAnalysis(), features, labels, cv=LeaveOneOut())
    assert np.array_equal(leave_one_out_lda(features, labels, unbiased=False), expected)


def test_unbiased_divides_by_samples_less_classes():
    features, labels = overlapping([14, 3, 3, 4, 3, 9, 3], 3, seed=1)
    expected = []
    for index, sample in enumerate(features):
        rest, classes = np.delete(features, index, axis=0), np.delete(labels, index)
        means = np.stack([rest[classes == each].mean(axis=0) for each in range(7)])
        residuals = rest - means[classes]
        precision = np.linalg.inv(residuals.T @ residuals / (len(rest) - 7))
        distances = np.einsum("kd,de,ke->k", sample - means, precision, sample - means)
        expected.append(np.argmax(np.log(np.bincount(classes)) - distances / 2))
    assert np.array_equal(leave_one_out_lda(features, labels), expected)
    assert not np.array_equal(leave_one_out_lda(features, labels, unbiased=False), expected)


def test_labels_may_be_names():
    assert leave_one_out_lda([[0], [1], [2], [10], [11], [12]], list("bbbaaa")).tolist() == list("bbbaaa")


@pytest.mark.parametrize(
    ("features", "labels"), [([[0], [1]], [0]), ([[0], [1], [2]], [0, 0, 0]), ([[np.nan]] * 4, [0, 0, 1, 1])]
)
def test_bad_input_is_refused(features, labels):
    with pytest.raises(InputError):
        leave_one_out_lda(features, labels)
