"""How much GPU memory the kernels take for themselves, beyond their arguments."""

# The twins that work in blocks, such as `item_neighbors` and the exact `least_squares`, size them to fit in this.
BLOCK_BYTES = 2 * 2**30
SOLVER_TABLES = 9  # the vectors of conjugate gradients, and torch's temporaries
SEGMENT = 256  # entries of a row that one program of `least_squares` sums


def solver_bytes(rows: int, factors: int, entries: int) -> int:
    """For `least_squares` on a table of `rows`."""
    return 4 * (factors + 8) * (SOLVER_TABLES * rows + entries // SEGMENT)


def descent_bytes(rows: int, factors: int) -> int:
    """For `pairwise_sgd` and `feature_sgd` on tables of `rows` in all: pending steps, 64 bits wide if repeatable."""
    return 8 * rows * (factors + 3)
