"""The comparison across tasks as sentences."""

import math
from collections import defaultdict
from collections.abc import Iterator

from pipeline.analysis.task_results import TaskAggregate
from pipeline.reporting.formatting import format_interval, format_names, format_number

AGGREGATE_LABELS = {
    "mean": "mean",
    "median": "median",
    "iqm": "interquartile mean",
    "optimality_gap": "optimality gap",
}
_SOURCE_LABELS = {
    "user": "set by the user",
    "random_value": "the random policy",
    "optimal_value": "the optimum",
    "reference_value": "the environment's reward threshold",
    "worst": "the worst setting's mean",
    "best": "the best setting's mean",
}
_MAX_TASKS_NAMED = 8


def describe_aggregate(aggregate: TaskAggregate | None) -> list[str]:
    """Return the verdict across tasks, the reference scores, and everything that is left out."""
    if aggregate is None:
        return []
    lines = [*_describe_leader(aggregate), *_describe_scales(aggregate)]
    names_by_titles = defaultdict(list)
    for name, titles in aggregate.missing_tasks.items():
        names_by_titles["; ".join(titles)].append(name)
    lines += [
        f"Left out across tasks, with no score on {titles}: {', '.join(names)}."
        for titles, names in names_by_titles.items()
    ]
    lines += [
        f"{title} is left out across tasks: its reference scores are equal or reversed."
        " Set them with report.reference_scores."
        for title in aggregate.unscaled_tasks
    ]
    return lines


def _describe_leader(aggregate: TaskAggregate) -> Iterator[str]:
    if not aggregate.settings:
        return
    best, label = aggregate.settings[0], AGGREGATE_LABELS[aggregate.ranked_by]
    score = format_interval(*best.statistics[aggregate.ranked_by])
    opening = f"Across {len(aggregate.tasks)} tasks, {best.name}"
    measure = f"the {label} of its normalised scores is {score}"
    if len(aggregate.settings) == 1:
        yield f"{opening} is the only setting with every task: {measure}."
        return
    rival = aggregate.tied[0] if aggregate.tied else 1
    test = next(test for test in aggregate.improvements if (test.a, test.b) == (0, rival))
    if math.isnan(test.p_adjusted):
        yield f"{opening} leads, which one replicate cannot test: {measure}."
    elif aggregate.tied:
        rivals = format_names([aggregate.settings[index].name for index in aggregate.tied])
        yield f"{opening} leads but cannot be told apart from {rivals}: {measure}."
    else:
        yield f"{opening} is best: {measure}."
    name = aggregate.settings[rival].name
    yield (
        f"Its difference from {name} is {format_interval(*test.difference, test.p_adjusted)}."
        f" Its probability of improvement over {name} is {format_interval(*test.probability)}."
    )
    other = "mean" if aggregate.ranked_by == "iqm" else "iqm"
    alternative = max(aggregate.settings, key=lambda s: round(s.statistics[other].value, 9))
    if alternative is not best:
        score = format_interval(*alternative.statistics[other])
        yield f"By the {AGGREGATE_LABELS[other]}, {alternative.name} leads with {score}."


def _describe_scales(aggregate: TaskAggregate) -> Iterator[str]:
    """State each reference score that is not the random policy's or the optimum."""
    if not aggregate.settings:
        return
    stated = [
        task
        for task in aggregate.tasks
        if (task.low_source, task.high_source) != ("random_value", "optimal_value")
    ]
    if len(stated) < len(aggregate.tasks):
        metrics = ", ".join(dict.fromkeys(t.metric for t in aggregate.tasks if t not in stated))
        yield f"Scores are {metrics}, scaled so that the random policy is 0 and the optimum is 1."
    for task in stated[:_MAX_TASKS_NAMED]:
        yield (
            f"On {task.title}, 0 is a {task.metric} of {format_number(task.low)}"
            f" ({_SOURCE_LABELS[task.low_source]}) and 1 is {format_number(task.high)}"
            f" ({_SOURCE_LABELS[task.high_source]})."
        )
    if len(stated) > _MAX_TASKS_NAMED:
        yield "reference_scores.csv has the reference scores of every task."
    if any(task.is_observed for task in stated):
        yield "report.reference_scores replaces reference scores that come from the settings."
