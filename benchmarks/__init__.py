"""Speed and accuracy beside the peers. Install them with `pip install ".[bench]"`."""

import os

# implicit runs its own threads, and is several times slower if OpenBLAS runs more.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
