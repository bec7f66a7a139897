"""Intervals and verdicts on samples of simulated scores, against the truth of a large run."""

import numpy as np
import pytest
from scipy.stats import binom

from tests.calibration import SAMPLE_SIZES, STUDIES, measure_calibration, simulate_populations

TRIAL_COUNT = 200
FALSE_ALARM_RATE = 1e-4  # of each of about 100 checks


def has_undetectable_failure(values, size):
    """Return whether a constant negative score is ten times worse at a rate below 3/n.

    No interval allows for that, and the verdict says so.
    """
    low, high = np.percentile(values, [25, 75])
    return low == high < 0 and 0 < np.mean(values < 10 * low) < 3 / size


@pytest.mark.parametrize("study", STUDIES)
def test_differences_cover_and_winners_are_right(study):
    populations, coverages = simulate_populations(study, 4000), []
    min_coverage = binom.ppf(FALSE_ALARM_RATE, TRIAL_COUNT, 0.95) / TRIAL_COUNT
    for size in SAMPLE_SIZES:
        for paired in True, False:
            result = measure_calibration(populations, size, paired, TRIAL_COUNT)
            assert result.wrong_winner_rate <= 0.05
            for metric, coverage in result.coverage.items():
                if not all(has_undetectable_failure(p[metric], size) for p in populations):
                    assert coverage >= min_coverage, (metric, size, paired)
                    coverages.append(coverage)
    assert len(coverages) >= 4 * len(SAMPLE_SIZES)
    assert np.mean(coverages) >= 0.94
