import numpy as np
import pytest
from scipy.stats import ttest_rel

from penchant.evaluation.significance import holm, paired_difference


def test_with_one_user_in_each_group_it_is_the_paired_t_test():
    first, second = np.random.default_rng(0).random((2, 25))
    difference = paired_difference(first, second, np.ones(25))
    assert difference.mean == pytest.approx((first - second).mean())
    assert difference.p_value == pytest.approx(ttest_rel(first, second).pvalue)
    assert paired_difference(first, first, np.ones(25)).p_value == 1


def test_equal_models_differ_one_time_in_twenty_when_a_users_rows_are_alike():
    random = np.random.default_rng(0)
    counts = random.integers(1, 30, 200)
    p_values = [paired_difference(*random.normal(size=(2, 200)) * counts, counts).p_value for _ in range(2000)]
    assert 0.035 < np.mean(np.less(p_values, 0.05)) < 0.065


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.7]) == pytest.approx([0.09, 0.04, 0.09, 0.7])
    assert holm([0.6, 0.9]) == [1, 1] and holm([]) == []
