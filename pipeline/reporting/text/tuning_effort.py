"""How much tuning each setting had, as phrases and sentences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pipeline.analysis.results import Panel, Setting, Tuned
from pipeline.figures.formatting import MAX_NAMES, format_count, format_names

_STATUS_LABELS = {"untuned": "not tuned", "unknown": "tuning unknown", "trial": "a search's trial"}


def format_effort(setting: Setting) -> str:
    tuning = setting.tuning
    if isinstance(tuning, Tuned):
        return f"tuned with {format_count(tuning.trial_count, 'trial')}"
    return _STATUS_LABELS[tuning]


def is_tuning_unequal(settings: Sequence[Setting]) -> bool:
    """Return whether one of `settings` was tuned, and another is not known to have had as much."""
    is_any_tuned = any(isinstance(setting.tuning, Tuned) for setting in settings)
    return is_any_tuned and len(set(map(format_effort, settings))) > 1


def describe_efforts(settings: Iterable[Setting], max_names: int = MAX_NAMES) -> str:
    """Return text such as `a, b were tuned with 4 trials; c was not tuned`."""
    names_by_effort = defaultdict(list)
    for setting in settings:
        names_by_effort[format_effort(setting)].append(setting.name)
    clauses = []
    for effort, names in names_by_effort.items():
        subject, verb = format_names(names, max_names), "was" if len(names) == 1 else "were"
        if effort == _STATUS_LABELS["unknown"]:
            clauses.append(f"it is not known whether {subject} {verb} tuned")
        else:
            clauses.append(f"{subject} {verb} {effort}")
    return "; ".join(clauses)


def describe_unequal_tuning(panel: Panel) -> Iterator[str]:
    if is_tuning_unequal(panel.settings):
        yield (f"Unequal tuning can itself cause a difference: {describe_efforts(panel.settings)}.")


def describe_tuning_advantage(panels: Iterable[Panel], winner_name: str) -> str:
    """Return a clause, with its leading comma, that names the rivals with less tuning, if any."""
    names_by_kind: dict[str, dict[str, None]] = defaultdict(dict)
    for panel in panels:
        tuning = next((s.tuning for s in panel.settings if s.name == winner_name), None)
        if not isinstance(tuning, Tuned):
            continue
        for rival in panel.settings:
            if rival.tuning == "untuned":
                names_by_kind["not tuned"][rival.name] = None
            elif isinstance(rival.tuning, Tuned) and rival.tuning.trial_count < tuning.trial_count:
                names_by_kind["tuned with fewer trials"][rival.name] = None
    clauses = [
        f"{format_names(list(names))} {'was' if len(names) == 1 else 'were'} {kind}"
        for kind, names in names_by_kind.items()
    ]
    return f", but {' and '.join(clauses)}" if clauses else ""
