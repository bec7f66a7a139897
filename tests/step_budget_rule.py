"""Scores under a step budget, written from their definition and independently of the product."""

from fractions import Fraction
from itertools import accumulate

import numpy as np


def average_present(values):
    present = [value for value in values if not np.isnan(value)]
    return sum(present) / len(present) if present else np.nan


def compute_expected_scores(finished, unfinished_value, step_count):
    """Return mean_X and final_X. `finished` lists the (length, value) of episodes in the budget."""
    ends = list(accumulate(length for length, _ in finished))
    values, parts = [value for _, value in finished], []
    for part in range(10):
        low, high = Fraction(part * step_count, 10), Fraction((part + 1) * step_count, 10)
        ending = [value for end, value in zip(ends, values, strict=True) if low < end <= high]
        spanning = [*values, unfinished_value][sum(end <= low for end in ends)]
        parts.append(average_present(ending) if ending else spanning)
    return [average_present(parts), parts[-1]]


def compute_expected_curve(finished, unfinished_value, step_count):
    curve = []
    for length, value in finished:
        carried = curve[-1] if curve and length <= step_count / 10 else value
        curve += [carried] * (length - 1) + [value]
    length = step_count - len(curve)
    return curve + [curve[-1] if length < step_count / 10 else unfinished_value] * length
