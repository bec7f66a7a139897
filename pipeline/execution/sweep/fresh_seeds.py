"""Jobs that score selected settings on a seed that played no part in selecting them."""

from pipeline.analysis.confirmation import select_confirmable_panels, select_finalists
from pipeline.analysis.results import Comparison
from pipeline.config.schema.jobs import Job

_SEED_OFFSET = 1_000_000  # far from the seeds that users try next


def get_fresh_seed(seed: int) -> int:
    return (seed + _SEED_OFFSET) % 2**63


def create_confirmation_jobs(comparison: Comparison) -> list[Job]:
    """Return a job for the winner and one for the runner-up of each panel that has both."""
    jobs: list[Job] = []
    for panel in select_confirmable_panels(comparison):
        finalists = select_finalists(panel)
        changes = {
            "seed": get_fresh_seed(max(seed for s in panel.settings for seed in s.seeds)),
            "replicates": max(setting.replicates for setting in finalists),
            "objective": panel.ranked_by,
        }
        for setting in finalists:
            jobs.append(
                Job(len(jobs), setting.name, comparison.experiment, setting.config | changes)
            )
    return jobs
