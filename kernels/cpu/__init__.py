"""The primitives in Numba. Kernels release the GIL and run on a plain thread pool."""
