"""How much work the CUDA twins ask for, by counts that need no GPU."""

import math
import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from penchant import kernels
from penchant.kernels import Sparse
from penchant.kernels.cuda import workspace
from penchant.kernels.features import Design
from penchant.kernels.trials import TRIALS
from penchant.kernels.twins import PRIMITIVES, cuda_twin

pytest.importorskip("triton")


def run_twin(name, *arguments):
    return cuda_twin(PRIMITIVES[name])(*arguments)


class Elements(TorchDispatchMode):
    """Counts the elements that torch's operations return."""

    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        self.count += sum(leaf.numel() for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor))
        return result


def growth(work):
    """How many times the work grows when its input grows eightfold."""
    with Elements() as small:
        work(1000)
    with Elements() as large:
        work(8000)
    return large.count / small.count


def random_matrix(rows, columns, per_row):
    return Sparse.from_pairs(torch.arange(rows).repeat(per_row), torch.randint(columns, (rows * per_row,)), rows)


@pytest.mark.parametrize("features_per_row", [2, 40])
def test_gibbs_sweep_grows_with_its_entries(features_per_row):
    def sweep(size):
        columns = random_matrix(size, size, features_per_row)
        design = Design(torch.arange(size).int(), size, columns, torch.ones(len(columns.indices)))
        *vectors, means, precisions, noise = torch.rand(8, size) + 1
        run_twin("gibbs_sweep", design, *vectors, (means, precisions), noise)

    assert growth(sweep) < 10


def test_item_neighbors_grows_with_the_pairs_that_share_a_user():
    def search(size):
        by_user = random_matrix(size, size, 5)
        values = torch.ones(len(by_user.indices))
        run_twin("item_neighbors", by_user, values, *kernels.transposed(by_user, size, values), 10, 0.0, False)

    assert growth(search) < 10


def test_one_users_top_k_spreads_over_the_whole_gpu(launches):
    launches.run = False
    catalogue = run_twin("catalogue", torch.randn(100_000, 4))
    run_twin("top_k", torch.randn(1, 4), catalogue, 10, random_matrix(1, 100_000, 3), torch.zeros(1).int())
    [search] = launches
    assert math.prod(search.grid) >= 4 * 148  # the multiprocessors of a B200


def test_64_factors_and_a_bias_are_read_as_65_columns(launches):
    launches.run = False
    problem = torch.ones(9, 65), random_matrix(2, 9, 1), *torch.ones(2, 2), torch.ones(65), torch.ones(2)
    run_twin("least_squares", torch.zeros(2, 65), *problem, 1)
    assert {launch.constants["COLUMNS"] + launch.constants["EXTRA"] for launch in launches} == {65}


@pytest.mark.parametrize("name", ["pairwise_sgd", "feature_sgd"])
def test_a_wave_is_two_launches(name, launches, monkeypatch):
    """More waves add two launches each, and no torch operation."""
    launches.run, totals = False, []
    for waves in (2, 5):
        for constant in ("pairwise_sgd.WAVES", "feature_sgd.WAVES", "feature_sgd.SET_WAVES"):
            monkeypatch.setattr(f"penchant.kernels.cuda.{constant}", waves)
        launches.clear(), torch.manual_seed(0)
        with Elements() as elements:
            TRIALS[name](run_twin)
        totals.append(torch.tensor([sum("_wave" in each.kernel for each in launches), len(launches), elements.count]))
    more_waves, more_launches, more_elements = totals[1] - totals[0]
    assert more_waves > 0 and more_launches == 2 * more_waves and more_elements == 0


class PeakMemory(TorchDispatchMode):
    """The most bytes that were held at once in the results of torch's operations, apart from those `given`."""

    def __init__(self, given):
        super().__init__()
        self.given, self.live, self.peak = {part.untyped_storage() for part in given}, weakref.WeakSet(), 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        self.live |= {leaf.untyped_storage() for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)}
        self.peak = max(self.peak, sum(storage.nbytes() for storage in self.live if storage not in self.given))
        return result


def test_the_estimate_of_the_solvers_work_space_is_enough_and_not_far_above(launches):
    launches.run, pattern = False, random_matrix(500, 2000, 300)
    entries, tables = len(pattern.indices), (torch.zeros(500, 64), torch.ones(2000, 64))
    arguments = *tables, pattern, *torch.ones(2, entries), torch.ones(64), torch.ones(500)
    launches.append = lambda launch: None  # the list would keep every tensor alive
    with PeakMemory(tree_leaves(arguments)) as memory:
        run_twin("least_squares", *arguments, 3)
    assert memory.peak <= workspace.solver_bytes(500, 64, entries) < 1.5 * memory.peak
