"""The findings of a comparison as sentences."""

import math
from collections.abc import Iterator

from pipeline.analysis.changes import MetricChange
from pipeline.analysis.comparison import get_main_scalars
from pipeline.analysis.results import Comparison, Leader, Panel
from pipeline.reporting.formatting import (
    MAX_NAMES,
    format_estimate,
    format_interval,
    format_names,
    format_number,
)
from pipeline.reporting.notes import describe_notes
from pipeline.reporting.task_verdict import describe_aggregate

_SMALL_SAMPLE_LIMIT = 100  # below it, the verdict states the 3/n detection limit
_MAX_REFERENCE_RANKS = 5
_CHANGE_LABELS = {
    "unchanged": "unchanged",
    "exact": "an exact change, the same in every replicate",
    "beyond_error": "beyond sampling error",
    "within_error": "within sampling error",
    "untestable": "one replicate",
}


def describe_comparison(comparison: Comparison) -> str:
    """Return the verdict of every panel, the verdict across tasks and the notes, one a line."""
    lines = [line for p in comparison.panels for line in (f"{p.title}:", *describe_panel(p))]
    lines += describe_aggregate(comparison.aggregate)
    return "\n".join([*lines, *describe_notes(comparison)])


def describe_panel(panel: Panel) -> list[str]:
    names = [setting.name for setting in panel.settings]
    lines = [_describe_leader(panel, leader) for leader in panel.leaders.values()]
    if panel.disagreement:
        overall, final = (names[index] for index in panel.disagreement)
        maximize = panel.schema.curves[0].direction == "maximize"
        advantage = "earns more in all" if maximize else "is better overall"
        lines.append(f"The two disagree: {overall} {advantage}, and {final} ends better.")
    for a, b, step in panel.crossings[:MAX_NAMES]:
        rounded = int(float(f"{step:.2g}"))
        lines.append(f"{names[a]} overtakes {names[b]} near {panel.unit[:-1]} {rounded:,}.")
    lines += _describe_sample_limits(panel)
    if panel.diverged:
        diverged = format_names([setting.name for setting in panel.diverged])
        lines.append(f"Diverged, and not ranked: {diverged}. A smaller step size may help.")
    score, optimum = panel.schema.score, panel.reference_values.get("optimal_value")
    if score and optimum is not None and (ranking := panel.rank_settings(score)):
        best = panel.settings[ranking[0]]
        lines.append(
            f"The best possible {score} is {format_number(optimum)};"
            f" {best.name} reaches {format_estimate(best.estimates[score])}."
        )
    lines += [
        f"A {metric} of {reference:g} is above {fraction:.0%} of the replicates of {names[index]}."
        for index, metric, reference, fraction in panel.reference_ranks[:_MAX_REFERENCE_RANKS]
    ]
    return lines


def _describe_metric(panel: Panel, metric: str) -> str:
    main_scalars = get_main_scalars(panel.schema)
    is_lower = panel.schema.get_scalar(metric).direction == "minimize"
    name = f"{metric}, lower is better" if is_lower else metric
    if metric == panel.schema.score:
        return f"As a greedy policy ({name})"
    if metric in main_scalars:
        period = "Over the whole" if metric == main_scalars[0] else "At the end"
        return f"{period} of training ({name})"
    return f"By {metric} (lower is better)" if is_lower else f"By {metric}"


def _describe_leader(panel: Panel, leader: Leader) -> str:
    names = [setting.name for setting in panel.settings]
    test = leader.test
    opening = f"{_describe_metric(panel, leader.metric)}, {names[leader.setting_index]}"
    identical = format_names([names[index] for index in leader.identical])
    if test is None:
        return f"{opening} cannot be told apart from {identical}: they score the same."
    rival = names[test.b]
    evidence = format_interval(test.difference, test.ci_low, test.ci_high, test.p_adjusted)
    if identical:
        opening += f" scores the same as {identical}. It"
    if math.isnan(test.p_value):
        return f"{opening} is {evidence} from {rival}, which one replicate cannot test."
    if test.is_significant:
        claim = "is ahead of the others" if identical else "is best"
        return f"{opening} {claim}. Its difference from the next, {rival}, is {evidence}."
    rivals = format_names([names[i] for i in leader.tied if i not in leader.identical])
    claim = "leads but cannot" if test.p_value < 1 else "cannot"
    text = f"{opening} {claim} be told apart from {rivals}."
    text += f" Its difference from {rival} is {evidence}."
    if test.ci_low > 0 or test.ci_high < 0:
        text += " Only p, not the interval, allows for the number of comparisons."
    if leader.required_replicates:
        text += (
            f" If that gap is real, about {leader.required_replicates:,} replicates would show it."
        )
    return text


def _describe_sample_limits(panel: Panel) -> Iterator[str]:
    if single := [setting.name for setting in panel.settings if setting.replicates == 1]:
        yield f"One replicate gives no interval: raise replicates for {format_names(single)}."
    sizes = [
        setting.estimates[metric].sample_size
        for setting in panel.settings
        for metric in panel.leaders
        if metric in setting.estimates
    ]
    size = min((size for size in sizes if size > 1), default=_SMALL_SAMPLE_LIMIT)
    if size < _SMALL_SAMPLE_LIMIT:
        rate = f"a failure rarer than about 3 in {size} ({3 / size:.0%})"
        yield (
            f"With {size} replicates, {rate if size > 3 else 'even a frequent failure'} can go"
            " unseen, and no test allows for it."
        )


def describe_change(change: MetricChange) -> str:
    """Return one line on how a scalar changed between a run and its repeat."""
    return (
        f"{change.metric}: {format_number(change.before)} -> {format_number(change.after)}"
        f" ({change.after - change.before:+.3g}, {_CHANGE_LABELS[change.kind]})"
    )


def describe_tests(comparison: Comparison) -> str:
    """Return the statistical methods of `comparison`, for a paper's methods section."""
    pairings = {test.paired for panel in comparison.panels for test in panel.differences}
    is_trimmed = comparison.statistic == "iqm"
    sentences = [
        "We report interquartile means with 95% t intervals from the winsorized variance."
        if is_trimmed
        else "We report means with 95% Student t intervals over replicates."
    ]
    if True in pairings:
        sentences.append(
            f"Settings with equal seeds were compared by a paired {'Yuen' if is_trimmed else 't'}"
            " test, with the variance of the differences shrunk toward the unpaired variance."
        )
    if False in pairings:
        test = "Yuen's test" if is_trimmed else "Welch's t test"
        sentences.append(f"Unpaired settings were compared by {test}.")
    if pairings:
        sentences.append(
            "All p-values were adjusted by Holm's method over the pairs and metrics of each task,"
            " at a level of 0.05."
        )
    if comparison.aggregate and comparison.aggregate.settings:
        sentences.append(
            "Results across tasks use normalised scores (Agarwal et al., 2021), with stratified"
            " Bayesian bootstrap t intervals that keep replicates with equal seeds paired."
        )
    return " ".join(sentences)
