"""The share of the variance in a study's scores that each searched option explains on its own.

This is a functional ANOVA over the trials. A Gaussian process models a score as one effect for
each option, plus their interactions, plus noise. The variances of those terms are sampled, not
fitted, so that the posterior of the shares is wide where the trials cannot separate them.
"""

import math
from collections.abc import Sequence

import numpy as np

from pipeline.analysis.curves import select_indices
from pipeline.config.schema.search_data import SearchRange, StudyResult
from pipeline.core.arrays import Floats

_MIN_TRIALS, _MIN_TRIALS_PER_OPTION = 12, 5
_MAX_TRIALS = 100  # the cost is cubic; more are thinned evenly
_MAX_INTERVAL_WIDTH = 0.35  # of the 80% credible interval of any share
_LENGTH_SCALE = 0.6  # as a fraction of an option's range
_PRIOR_MEAN, _PRIOR_STD = -2.5, 2.5  # of the logarithm of a term's variance; the scores' is 1
_CHAIN_COUNT, _WARMUP_STEPS, _DRAWS_PER_CHAIN = 32, 60, 16


def estimate_importances(study: StudyResult) -> dict[str, float]:
    """Return each option's share by key, or nothing if the trials do not determine the shares.

    The shares sum to at most 1. A failed trial has the worst score of the others.
    """
    # All trials use one seed, so a repeated point adds no evidence.
    trials = list({repr(trial.params): trial for trial in study.trials}.values())
    trials = [trials[index] for index in select_indices(len(trials), _MAX_TRIALS)]
    values = [trial.value for trial in trials if trial.value is not None]
    if len(values) < max(_MIN_TRIALS, _MIN_TRIALS_PER_OPTION * len(study.ranges)):
        return {}
    worst = min(values) if study.direction == "maximize" else max(values)
    scores = np.array([worst if trial.value is None else trial.value for trial in trials])
    if not np.ptp(scores):
        return {}
    kernels = [
        _compute_kernel(search_range, [trial.params[key] for trial in trials])
        for key, search_range in study.ranges.items()
    ]
    shares = _sample_shares(np.array(kernels), (scores - scores.mean()) / scores.std())
    low, median, high = np.quantile(shares, [0.1, 0.5, 0.9], axis=0)
    if (high - low).max() > _MAX_INTERVAL_WIDTH:
        return {}
    return dict(zip(study.ranges, (median / max(1, median.sum())).tolist(), strict=True))


def _compute_kernel(search_range: SearchRange, values: Sequence[object]) -> Floats:
    """Return the covariance [trial, trial] of an effect whose mean over the trials is 0."""
    distances = np.array([[search_range.compute_distance(a, b) for a in values] for b in values])
    scaled = math.sqrt(3) * distances / _LENGTH_SCALE
    kernel = (1 + scaled) * np.exp(-scaled)  # Matérn 3/2
    centering = np.eye(len(values)) - 1 / len(values)
    centered: Floats = centering @ kernel @ centering
    variance = float(centered.diagonal().mean())
    return centered / variance if variance > 1e-12 else np.zeros_like(centered)


def _sample_shares(effects: Floats, scores: Floats) -> Floats:
    """Return posterior shares [draw, option], given kernels `effects` [option, trial, trial]."""
    option_count, rng = len(effects), np.random.default_rng(0)
    pair_count = max(1, math.comb(option_count, 2))
    interactions = (effects.sum(axis=0) ** 2 - (effects**2).sum(axis=0)) / (2 * pair_count)
    kernels = np.array([*effects, interactions, np.eye(len(scores))])
    variances = _sample_variances(kernels, scores, rng)
    # Matheron's rule turns draws from the prior [chain, term, trial, draw] into posterior draws.
    eigenvalues, eigenvectors = np.linalg.eigh(kernels)
    roots = eigenvectors * np.sqrt(eigenvalues.clip(0))[:, None]
    normals = rng.standard_normal((*variances.shape, len(scores), _DRAWS_PER_CHAIN))
    scales = variances[..., None, None]
    terms = np.sqrt(scales) * (roots @ normals)
    residuals = scores[:, None] - terms.sum(axis=1)
    weights = np.linalg.solve(_compute_covariances(kernels, variances), residuals)
    terms += scales * (kernels @ weights[:, None])
    explained = terms[:, :option_count].var(axis=2)
    total = explained.sum(axis=1) + terms[:, option_count:].sum(axis=1).var(axis=1)
    shares: Floats = explained / total[:, None]
    return shares.transpose(0, 2, 1).reshape(-1, option_count)


def _compute_covariances(kernels: Floats, variances: Floats) -> Floats:
    # The constant stands for the unknown mean, and the diagonal keeps the matrix definite.
    return np.tensordot(variances, kernels, 1) + 1 + 1e-6 * np.eye(kernels.shape[1])


def _sample_variances(kernels: Floats, scores: Floats, rng: np.random.Generator) -> Floats:
    """Return the terms' variances [chain, term] at the end of parallel Metropolis chains."""

    def compute_log_posterior(logs: Floats) -> Floats:
        factors = np.linalg.cholesky(_compute_covariances(kernels, np.exp(logs)))
        whitened = np.linalg.solve(factors, scores)
        log_determinants = 2 * np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        prior = (((logs - _PRIOR_MEAN) / _PRIOR_STD) ** 2).sum(axis=1)
        log_posterior: Floats = -((whitened**2).sum(axis=1) + log_determinants + prior) / 2
        return log_posterior

    logs = rng.normal(_PRIOR_MEAN, 1, (_CHAIN_COUNT, len(kernels)))
    current = compute_log_posterior(logs)
    for _ in range(_WARMUP_STEPS):
        is_moved = rng.random(logs.shape) < 1.5 / len(kernels)
        proposal = logs + is_moved * rng.normal(0, 2, logs.shape)
        proposed = compute_log_posterior(proposal)
        is_accepted = proposed - current > -rng.exponential(size=_CHAIN_COUNT)
        logs[is_accepted], current[is_accepted] = proposal[is_accepted], proposed[is_accepted]
    return np.exp(logs)
