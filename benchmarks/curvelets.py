"""The curvelet transform against pyewt 1.0.0: pip install ".[benchmarks]"."""

import numpy as np
import pyewt
from common import best_times, heading, row, run_python
from skimage import data

from texpipe import CurveletBank
from texpipe.curvelet import detect_boundaries


def main() -> None:
    image = data.gravel().astype(np.float64)
    parameters = pyewt.Default_Params()
    parameters["option"] = 1
    results = []
    (theirs,) = best_times(lambda: results.append(pyewt.ewt2d_curvelet(image, parameters)), repeats=1)
    (ours,) = best_times(lambda: CurveletBank(*detect_boundaries(image), "cpu").transform(image))
    bank = CurveletBank(*detect_boundaries(image), "cpu")
    heading(f"512 x 512, K = {len(bank)}", "texpipe, ms", "pyewt, ms", "ratio")
    row("detection, bank and transform", ours, theirs, theirs / ours)

    low_pass, *rings = results[0][1]
    filters = [low_pass, *(wedge for ring in rings for wedge in ring)]
    assert len(filters) == len(bank)

    def their_loop() -> list[np.ndarray]:
        spectrum = np.fft.fft2(image)
        return [np.fft.ifft2(np.conjugate(each) * spectrum) for each in filters]

    single = image.astype(np.float32)
    double_ms, single_ms, theirs = best_times(lambda: bank.transform(image), lambda: bank.transform(single), their_loop)
    row("a ready bank, float64", double_ms, theirs, theirs / double_ms)
    row("a ready bank, float32", single_ms, theirs, theirs / single_ms)

    heading("transform and features at K = 280, s", "peak MB")
    script = (
        "import numpy as n, texpipe as t; from skimage.data import gravel;"
        "b = t.CurveletBank(n.linspace(.3, 2.8, 9), n.linspace(-2.3, .7, 31), 'cpu');"
        "b.transform(gravel()); t.curvelet.CurveletFeatures(b).transform(gravel())"
    )
    row(*run_python(["-c", script]))


if __name__ == "__main__":
    main()
