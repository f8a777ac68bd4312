"""The Numba options of the package's plain loops."""

import numba

# Without the GIL, `thread_map` runs them side by side. The order of sums may change, and no value may be NaN.
compiled = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
