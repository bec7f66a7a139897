"""Checks each panel's winner against its runner-up on seeds that did not select them."""

from dataclasses import replace

from pipeline.analysis.inputs import AGENT_KEYS, TASK_KEYS
from pipeline.analysis.notes import ExcludedRun, SelectionBias
from pipeline.analysis.results import Comparison, Confirmation, Panel, Setting
from pipeline.config.names import compute_identity


def select_confirmable_panels(comparison: Comparison) -> list[Panel]:
    """Return the panels whose best two settings can be run again; imported ones cannot."""
    return [
        panel
        for panel in comparison.panels
        if len(ranking := panel.rank_settings()) > 1
        and not any(panel.settings[index].is_imported for index in ranking[:2])
    ]


def select_finalists(panel: Panel) -> tuple[Setting, Setting]:
    """Return the winner and the runner-up of `panel`."""
    winner, runner_up, *_ = panel.rank_settings()
    return panel.settings[winner], panel.settings[runner_up]


def add_confirmation(first: Comparison, second: Comparison, sweep_id: str) -> Comparison:
    """Return `first` with the outcome of `second`.

    `second` compares the finalists of `select_confirmable_panels(first)`.
    """
    repeats = {
        _compute_key(setting): (panel, index)
        for panel in second.panels
        for index, setting in enumerate(panel.settings)
    }
    confirmations = []
    for panel in select_confirmable_panels(first):
        metric, (winner, runner_up) = panel.ranked_by, select_finalists(panel)
        keys = _compute_key(winner), _compute_key(runner_up)
        if keys[0] == keys[1] or not repeats.keys() >= set(keys):
            continue  # two versions of one config, or a repeat that failed
        (repeat, a), (_, b) = repeats[keys[0]], repeats[keys[1]]
        if (leader := repeat.leaders.get(metric)) is None:
            continue
        confirmations.append(
            Confirmation(
                panel_title=panel.title,
                metric=metric,
                names=(winner.name, runner_up.name),
                before=(winner.estimates[metric], runner_up.estimates[metric]),
                after=(repeat.settings[a].estimates[metric], repeat.settings[b].estimates[metric]),
                confirmed=None if leader.tied else leader.setting_index == a,
                seed=repeat.settings[a].seeds[0],
                sweep_id=sweep_id,
            )
        )
    notes = [
        note for note in first.notes if not (confirmations and isinstance(note, SelectionBias))
    ]
    notes += [note for note in second.notes if isinstance(note, ExcludedRun)]
    notes += [
        ExcludedRun(setting.name, setting.run_ids[0], "FAILED", "diverged on the fresh seed")
        for panel in second.panels
        for setting in panel.diverged
    ]
    return replace(first, confirmation=confirmations, notes=notes)


def _compute_key(setting: Setting) -> str:
    return compute_identity(setting.config, (*TASK_KEYS, *AGENT_KEYS))
