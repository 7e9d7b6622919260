"""A small trial of each primitive, on which its CUDA twin must agree with it.

A trial calls its primitive through `run`, and returns the tensors to compare. It draws from torch's generator, which
the caller seeds. Where a result is random or its order is free, the trial returns what must hold of it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from penchant.kernels.features import Descent, Design, Entries, Features, Loss, Sets, Weights
from penchant.kernels.sparse import Sparse

type Run = Callable[..., Any]  # (the primitive's name, *arguments) → its result

USERS, ITEMS, FACTORS = 40, 150, 64
RATE = 1e-4  # so small that the order of the steps hardly matters


def _matrix(mask: Tensor) -> Sparse:
    return Sparse.from_counts(mask.sum(1), mask.nonzero()[:, 1].int())


def _mask(rows: int = USERS, columns: int = ITEMS, density: float = 0.2) -> Tensor:
    return torch.rand(rows, columns) < density


def _table(rows: int, columns: int = FACTORS) -> Tensor:
    return torch.randn(rows, columns) / columns**0.5


def _ids(limit: int, *shape: int) -> Tensor:
    return torch.randint(limit, shape, dtype=torch.int32)


def _changes(tables: tuple[Tensor, ...], step: Callable[[], Any]) -> list[Tensor]:
    """What a step returns, and how far it moves each table."""
    before = [table.clone() for table in tables]
    return [torch.tensor(float(step())), *(table - old for table, old in zip(tables, before, strict=True))]


def least_squares(run: Run) -> list[Tensor]:
    results = []
    for factors, steps in ((FACTORS, 3), (FACTORS + 1, 3), (3, None)):
        mask = _mask(4, 300)
        mask[0], mask[1] = False, True
        weights, targets = torch.rand(2, int(mask.sum()))
        solved, prior = _table(4, factors), (torch.rand(factors), 1 + torch.rand(4))
        problem = _table(300, factors), _matrix(mask), weights, targets, *prior
        results += [torch.tensor(float(run("least_squares", solved, *problem, steps))), solved]
    return results


def pairwise_sgd(run: Run) -> list[Tensor]:
    seen, tables = _matrix(_mask()), (_table(USERS), _table(ITEMS))
    triples = seen.rows, seen.indices, (seen.indices[:, None] + 1 + _ids(ITEMS - 1, len(seen.indices), 2)) % ITEMS
    return _changes(tables, lambda: run("pairwise_sgd", *tables, *triples, RATE, (0.1, 0.2, 0.3), 0))


def feature_sgd(run: Run) -> list[Tensor]:
    seen = _matrix(_mask())
    count, rows = len(seen.indices), 20

    def entries(kinds: int) -> Entries:
        matrix = _matrix(_mask(count, rows, 0.03))
        return Entries(matrix, torch.rand(len(matrix.indices)), _ids(kinds, len(matrix.indices)).byte())

    biases = torch.randn(USERS), torch.randn(ITEMS), torch.randn(rows)
    weights = Weights(_table(USERS), _table(ITEMS), *biases, _table(rows), _table(ITEMS))
    sets = Sets(seen, torch.ones(1), seen.rows[:, None], seen.indices[:, None].clone())
    batch = seen.rows, seen.indices, torch.arange(count).int(), torch.rand(count)

    def step(features: Features, loss: Loss) -> list[Tensor]:
        descent = Descent(loss, 0.1, RATE if loss == Loss.SQUARED else 10 * RATE, 0.1, 0.2, 0.3)
        return _changes(weights, lambda: run("feature_sgd", weights, features, *batch, descent, 0))

    every_kind = Features(entries(2), entries(3), ((0, 2),), sets)
    return step(Features(), Loss.SQUARED) + step(every_kind, Loss.SQUARED_SIGMOID)


def sample_triples(run: Run) -> list[Tensor]:
    mask, results = _mask(10, 8, 0.4), []
    mask[:, 0] = False
    for weights in (None, torch.arange(1.0, 9)):
        seen = _matrix(mask)
        users, positives, negatives = run("sample_triples", seen, seen, torch.arange(10).int(), weights, 8, 4096, 0)
        pairs = (8 * users + positives).sort().values
        results += [pairs, mask[users[:, None], negatives].sum(), torch.bincount(negatives.ravel()).float().log()]
    return results


def top_k(run: Run) -> list[Tensor]:
    """Whole numbers make the scores exact."""
    queries, vectors = (_ids(7, count, FACTORS + 1).float() - 3 for count in (USERS, ITEMS))
    catalogue, seen, rows = run("catalogue", vectors), _matrix(_mask()), torch.arange(USERS)
    alone = run("top_k", queries[:1], catalogue, 3, seen, rows[:1], torch.rand(ITEMS) < 0.8)
    return [*alone, *run("top_k", queries, catalogue, 3, seen, rows)]


def sparse_product(run: Run) -> list[Tensor]:
    left, right = _matrix(_mask()), _matrix(_mask(ITEMS))
    return [run("sparse_product", left, right, torch.rand(len(right.indices)), ITEMS, torch.rand(len(left.indices)))]


def sparse_top_k(run: Run) -> list[Tensor]:
    seen, votes = _matrix(_mask()), _matrix(_mask(ITEMS))
    return run("sparse_top_k", seen, votes, _ids(9, len(votes.indices)).float(), 10, seen, torch.arange(USERS))


def item_neighbors(run: Run) -> list[Tensor]:
    """Returns the similarities as a dense table, since rounding may swap two neighbours."""
    mask, values, results = _mask(density=0.4), torch.randn(USERS, ITEMS), []
    matrices = _matrix(mask), values[mask], _matrix(mask.T), values.T[mask.T]
    for pearson in (False, True):
        neighbors, similarities = run("item_neighbors", *matrices, ITEMS, 5.0, pearson)
        results.append(torch.zeros(ITEMS, ITEMS).scatter_add(1, neighbors.long().clamp(min=0), similarities))
    return results


def gibbs_sweep(run: Run) -> list[Tensor]:
    results = []
    for density in (0.02, 0.5):  # features that are drawn side by side, and one after another
        columns = _matrix(_mask(ITEMS, USERS, density))
        design = Design(_ids(USERS, 500), USERS, columns, torch.rand(len(columns.indices)))
        (weights, means, noise), (sums, partners, errors) = torch.randn(3, ITEMS), torch.randn(3, 500)
        run("gibbs_sweep", design, weights, sums, partners, torch.rand(500), errors, (means, 1 + means.abs()), noise)
        results += [weights, sums, errors]
    return results


def forest(run: Run) -> list[Tensor]:
    return [run("forest", torch.randn(USERS, 5), _ids(5, 10, 8), torch.randn(10, 8), torch.randn(10, 8))]


def distinct(run: Run) -> list[Tensor]:
    found, places = run("distinct", _ids(ITEMS, 200))
    return [found.sort().values, found[places]]


def sorted_distinct(run: Run) -> list[Tensor]:
    return [run("sorted_distinct", _ids(ITEMS, 200).long())]


def fill_uniform(run: Run) -> list[Tensor]:
    run("fill_uniform", table := torch.zeros(USERS, FACTORS), 0.5)
    return [table]


def find(run: Run) -> list[Tensor]:
    return [run("find", _matrix(_mask()), _ids(USERS, 100), _ids(ITEMS, 100, 7))]


def group_by(run: Run) -> list[Tensor]:
    indptr, columns = run("group_by", _ids(USERS, 500), USERS, torch.arange(500))
    return [indptr, *columns]


def shuffle_rows(run: Run) -> list[Tensor]:
    rows, columns, entries = run("shuffle_rows", _matrix(_mask()), torch.randperm(USERS).int(), 0)
    is_shuffled = (entries.diff() == 1).float().mean() < 0.1
    return [rows, entries.sort().values, columns[entries.argsort()], is_shuffled]


TRIALS: dict[str, Callable[[Run], list[Tensor]]] = {
    "catalogue": top_k,
    "distinct": distinct,
    "feature_sgd": feature_sgd,
    "fill_uniform": fill_uniform,
    "find": find,
    "forest": forest,
    "gibbs_sweep": gibbs_sweep,
    "group_by": group_by,
    "item_neighbors": item_neighbors,
    "least_squares": least_squares,
    "pairwise_sgd": pairwise_sgd,
    "sample_triples": sample_triples,
    "shuffle_rows": shuffle_rows,
    "sorted_distinct": sorted_distinct,
    "sparse_product": sparse_product,
    "sparse_top_k": sparse_top_k,
    "top_k": top_k,
}
