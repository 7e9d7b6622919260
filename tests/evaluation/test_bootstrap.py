import pytest
import torch

from penchant.evaluation.ratings import RatingEvaluator
from tests.support import interactions


class Zero:
    def predict(self, users, items, times):
        return torch.zeros(len(users))


@pytest.mark.parametrize(("users", "rows_each"), [(400, 1), (400, 20), (20_000, 1)])
def test_an_interval_is_as_wide_as_the_users_standard_error(users, rows_each):
    """A user's rows are identical, so more of them must not narrow it."""
    errors = torch.rand(users)
    metrics = RatingEvaluator(interactions(errors[:, None].expand(-1, rows_each)), False, "rmse", final=True).measure(
        Zero()
    )
    assert metrics["mae_high"] - metrics["mae_low"] == pytest.approx(3.92 * errors.std().item() / users**0.5, rel=0.12)
    assert metrics["rmse_low"] < errors.square().mean().sqrt() < metrics["rmse_high"]
