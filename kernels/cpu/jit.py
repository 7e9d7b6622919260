"""The decorators that compile kernels with Numba, and keep the machine code on disk.

Numba's own `cache=True` is unsafe here in three ways:

- It notices a change to a function's own file, but not to a helper in another, so an upgrade could run old code.
- All signatures of a function share one index file. Two processes that compile different factor counts at once
  can leave an index that names the other's code.
- It raises at import if no cache folder can be written.

Numba names a function's cache files after its `__qualname__`. `CachedKernel` therefore compiles each signature under
a name of its own, which includes a hash of the kernels' source.
"""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

# Without Numba's runtime (`_nrt`) a function cannot allocate, and passes arrays without counting references.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}

FOLDER = Path(__file__).parent
SOURCES = [*sorted(FOLDER.glob("*.py")), FOLDER.parent / "features.py"]  # all that compiled code takes anything from
SOURCE_HASH = sha256(b"".join(path.read_bytes() for path in SOURCES)).hexdigest()


class CachedKernel(CPUDispatcher):
    """A compiled function with one cache file for each version of the source, signature and type of processor."""

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock:
            key = SOURCE_HASH, str(signature), self.targetctx.codegen().magic_tuple()
            self.py_func.__qualname__ = f"{self.__name__}_{sha256(repr(key).encode()).hexdigest()[:20]}"
            with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
                self.enable_caching()
            try:
                return super().compile(signature)
            except OSError:  # the code could not be saved, as on a full disk, but it is now in memory
                return super().compile(signature)


def kernel(function: Callable) -> Any:
    """Compile a function that Python calls. It releases the GIL, so that threads can run it side by side."""
    return CachedKernel(function, targetoptions={"nopython": True, "nogil": True, **OPTIONS})


# A helper of kernels, which is compiled into each one that calls it.
inline: Callable[[Callable], Any] = numba.njit(forceinline=True, **OPTIONS)
# A helper whose floating-point sums may be reordered, so that they vectorise.
in_any_order: Callable[[Callable], Any] = numba.njit(fastmath={"contract", "reassoc"}, _nrt=False)
