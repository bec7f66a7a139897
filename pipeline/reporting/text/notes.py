"""The notes and confirmations of a comparison as sentences."""

from pipeline.analysis import notes
from pipeline.analysis.results import Comparison, Confirmation
from pipeline.figures.formatting import format_estimate, format_names


def describe_notes(comparison: Comparison) -> list[str]:
    """Return the confirmations, then the notes."""
    confirmations = map(describe_confirmation, comparison.confirmation)
    return [*confirmations, *map(describe_note, comparison.notes)]


def describe_note(note: notes.Note) -> str:
    match note:
        case notes.ExcludedRun(name, run_id, status, error):
            if run_id is None:
                return f"Left out: {name} (never started)"
            reason = error or ("still running" if status == "RUNNING" else "stopped")
            return f"Left out: {name} ({run_id[:8]}, {status}): {reason}"
        case notes.RepeatedRuns(repeat_count, changed_count):
            changed = f" {changed_count} of those had different results; the latest is used."
            counted = f"Repeats of the same run are counted once: {repeat_count} set aside."
            return counted + (changed if changed_count else "")
        case notes.MixedVersions(changes, separated, is_pooled):
            text = "These runs were made by different code versions or data: "
            text += format_names(changes, 5)
            text += " changed between them, which can itself cause a difference."
            if separated:
                text += f" Kept apart, not pooled: {format_names(separated, 6)}."
                text += " If the change cannot affect them, `compare --pool-versions` pools them."
            if is_pooled:
                text += " As --pool-versions asks, they are pooled and ranked as one version."
            return text
        case notes.OldStepRule(titles, has_new_rule):
            text = (
                "An earlier release scored these runs by the old rule for step budgets, which"
                f" weighs an episode by its length: {'; '.join(titles)}."
            )
            if has_new_rule:
                text += " Their scores are never pooled, ranked or aggregated with the new rule's."
            return f"{text} To score them by the new rule, rerun them or import their logs again."
        case notes.LeaderDifferencesOnly(limit):
            return f"With over {limit} settings, only each leader's differences are listed."
        case notes.SelectionBias(setting_count):
            return (
                f"The best of {setting_count} settings is overestimated by selection: --confirm"
                " scores the top two again on fresh seeds."
            )
        case notes.UnusedReferenceScores(keys):
            return f"No aggregated task matches report.reference_scores for {'; '.join(keys)}."
        case notes.MissingTraces(names):
            return (
                f"report.spread needs single replicates, which {format_names(names)} did not store."
            )
        case notes.NothingToConfirm():
            return "No panel has two settings to confirm."
        case notes.ExecutionNote(text):
            return text


def describe_confirmation(confirmation: Confirmation) -> str:
    winner, runner_up = confirmation.names
    outcome = {
        None: f"{winner} cannot be told apart from {runner_up}",
        True: f"{winner} is confirmed ahead of {runner_up}",
        False: f"the order is reversed, and {runner_up} is ahead of {winner}",
    }[confirmation.confirmed]
    step = -1 if confirmation.confirmed is False else 1  # the order in which `outcome` names them
    before, after = (
        " and ".join(map(format_estimate, pair[::step]))
        for pair in (confirmation.before, confirmation.after)
    )
    return (
        f"{confirmation.panel_title}, seed {confirmation.seed} (sweep {confirmation.sweep_id}):"
        f" {outcome}. Their {confirmation.metric} is {after}; it was {before}."
    )
