"""The notes that change what a comparison's numbers mean, as sentences for a paper."""

from collections.abc import Iterator

from pipeline.analysis import notes
from pipeline.analysis.results import Comparison
from pipeline.figures.formatting import format_count, format_names

_MAX_CHANGES = 12


def describe_caveats(comparison: Comparison) -> Iterator[str]:
    """Unlike the verdict's notes, these sentences give no advice on options."""
    data_notes = (text for panel in comparison.panels for text in panel.data_notes)
    yield from (text.removesuffix(".") + "." for text in dict.fromkeys(data_notes))
    for note in comparison.notes:
        match note:
            case notes.RepeatedRuns(repeat_count, changed_count):
                yield (
                    f"We set aside {format_count(repeat_count, 'run')} that repeated another's"
                    " options and seed, and kept the run with most replicates, or else the latest."
                )
                if changed_count:
                    yield f"Of those set aside, {changed_count:,} had different results."
            case notes.MixedVersions(changes, _, is_pooled):
                yield (
                    "The runs were made by different versions of code or data"
                    f" ({format_names(changes, _MAX_CHANGES)}), which"
                    f" {'were pooled and ranked as one' if is_pooled else 'were not pooled'}."
                )
            case notes.OldStepRule(titles):
                yield (
                    f"The scores on {'; '.join(titles)} follow an earlier rule for step budgets,"
                    " which weighs an episode by its length."
                )
            case notes.SelectionBias(setting_count):
                yield f"The best score of {setting_count:,} settings is overestimated by selection."
