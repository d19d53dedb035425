"""The threads that run geometry's kernels, all of which release the GIL."""

from concurrent.futures import ThreadPoolExecutor

import numba


def workers() -> ThreadPoolExecutor:
    """One for each core that this process may use, or `NUMBA_NUM_THREADS`."""
    # Not `numba.get_num_threads`: that starts OpenMP, which resets PyTorch's number of threads.
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
