import pytest
import torch

from penchant import kernels
from tests import HAS_GPU
from tests.support import sparse

pytestmark = pytest.mark.usefixtures("backend")


def dense_top_k(scores, k, eligible):
    scores, items = scores.masked_fill(~eligible, -torch.inf).sort(descending=True, stable=True)
    return items.masked_fill(scores == -torch.inf, -1)[:, :k].int(), scores[:, :k]


@pytest.mark.parametrize("seed", range(8))
def test_equals_a_stable_sort_of_every_score(seed, backend):
    """Whole numbers make the scores exact and full of ties. Their spread of norms lets pruning start."""
    torch.manual_seed(seed)
    users, items, factors = (int(torch.randint(1, limit, ())) for limit in (80, 400, 40))
    k = int(torch.randint(1, items + 1, ())) if seed % 4 == 0 else min(5, items)
    k = k if backend == "numba" or HAS_GPU else min(k, 70)  # each pass of 64 takes the interpreter seconds
    queries = torch.randint(-3, 4, (users, factors)).float()
    vectors = (torch.randint(-2, 3, (items, factors)) * torch.randint(0, 4, (items, 1)) ** 3).float()
    seen, allowed = torch.rand(users, items) < torch.rand(users, 1), torch.rand(items) < 0.8
    rows = torch.randint(-1, users, (users,))
    found = kernels.top_k(queries, kernels.catalogue(vectors), k, sparse(seen), rows, allowed if seed % 2 else None)
    eligible = ~(seen[rows] & (rows >= 0)[:, None]) & (allowed | (seed % 2 == 0))
    torch.testing.assert_close(found, dense_top_k(queries @ vectors.T, k, eligible), atol=0, rtol=0)


def test_a_list_does_not_depend_on_the_other_queries(backend):
    queries, catalogue = torch.randn(100, 8), kernels.catalogue(torch.randn(700, 8))
    seen, rows = sparse(torch.rand(100, 700) < 0.1), torch.arange(100)
    together = kernels.top_k(queries, catalogue, 10, seen, rows)
    alone = kernels.top_k(queries[83:84], catalogue, 10, seen, rows[83:84])
    rounding = 0 if backend == "numba" else 1e-6  # the interpreter multiplies through BLAS
    torch.testing.assert_close(alone, tuple(part[83:84] for part in together), atol=0, rtol=rounding)


@pytest.mark.parametrize("factors", [1, 7, 64, 600])
@pytest.mark.parametrize("scale", [1e-25, 1, 1e9])
def test_scores_in_16_bits_never_lose_an_item(factors, scale, backend):
    """The items differ by far less than 16 bits resolve."""
    count = 500 if backend == "numba" or HAS_GPU else 20  # the interpreter is slow
    queries, items = torch.randn(9, factors), scale * (torch.randn(factors) + 1e-4 * torch.randn(count, factors))
    arguments = sparse(torch.zeros(1, count, dtype=torch.bool)), torch.full((9,), -1)
    best, everything = (kernels.top_k(queries, kernels.catalogue(items), k, *arguments) for k in (5, count))
    torch.testing.assert_close(best, tuple(part[:, :5] for part in everything), atol=0, rtol=0)
    expected = (queries.double() @ items.double().T).gather(1, best[0].long()).float()
    torch.testing.assert_close(best[1], expected, atol=1e-4 * scale, rtol=1e-5)
