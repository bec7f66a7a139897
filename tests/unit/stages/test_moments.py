import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pipeline.stages.reduction.moments import Moments, combine_groups


@given(st.integers(0, 1000), st.integers(1, 6), st.booleans())
def test_groups_combine_to_the_statistics_of_the_values_that_exist(seed, group_count, has_gaps):
    rng = np.random.default_rng(seed)
    curves = rng.normal(1e6, 1, (30, 1, 5))
    curves[2:][rng.random((28, 1, 5)) < 0.5 * has_gaps] = np.nan
    groups = [Moments.create_empty(5, has_gaps) for _ in range(group_count)]
    for group, part in zip(groups, np.array_split(curves, group_count), strict=True):
        group.add_replicates(part, 0)
    curve = combine_groups(groups)
    np.testing.assert_allclose(curve.mean, np.nanmean(curves[:, 0], axis=0), rtol=1e-13)
    np.testing.assert_allclose(curve.stderr, stats.sem(curves[:, 0], nan_policy="omit"), rtol=1e-6)
    np.testing.assert_allclose(curve.sizes @ curve.deviations, 0, atol=1e-4)
