"""The least that a command built on numba and polars can cost: both imports, and one cached kernel."""

import numba
import numpy as np
import polars  # noqa: F401


@numba.njit(cache=True)
def total(values):
    result = 0.0
    for value in values:
        result += value
    return result


total(np.ones(3))
