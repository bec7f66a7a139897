"""Stage 4: draw one run's curves and what it learned."""

import numpy as np
from scipy.special import stdtrit

from pipeline.analysis.curves import Band, select_indices
from pipeline.config.schema.run_config import RunConfig
from pipeline.core.environment import Environment
from pipeline.figures.charts.run.curves import create_curve_charts
from pipeline.figures.charts.run.learned import create_learned_charts
from pipeline.figures.labels import describe_smoothing
from pipeline.figures.run_figure import RunFigure
from pipeline.stages.aggregate import Aggregate

_THEORY_POINTS = 200


def plot(
    name: str, config: RunConfig, env: Environment, totals: Aggregate, bands: dict[str, Band]
) -> dict[str, RunFigure]:
    """Return the figures of the run `name`, by file name. `bands` holds its smoothed curves."""
    charts = create_curve_charts(
        totals.schema,
        config.budget.unit,
        bands,
        _create_evaluation_band(totals, config.replicates),
        totals.scalars,
        _create_theory_bands(totals, config.budget.count),
    )
    title = format_title(name, config.replicates, config.window)
    files = {"curves.png": RunFigure(title, charts)}
    if charts := create_learned_charts(config, env, totals.learned):
        files["learned.png"] = RunFigure(name, charts)
    return files


def format_title(name: str, replicate_count: int, window: int) -> str:
    replicates = f"{replicate_count:,} replicate" + "s, 95% bands" * (replicate_count > 1)
    return f"{name} ({replicates}{describe_smoothing(window)})"


def _create_evaluation_band(totals: Aggregate, replicate_count: int) -> Band | None:
    columns, score = totals.evaluation, totals.schema.score
    if score is None or not columns:
        return None
    stderr = columns.get(f"{score}_stderr")
    margin = None if stderr is None else stdtrit(replicate_count - 1, 0.975) * stderr.astype(float)
    return Band(columns["step"], columns[score], margin)


def _create_theory_bands(totals: Aggregate, row_count: int) -> dict[str, dict[str, Band]]:
    rows = select_indices(row_count, _THEORY_POINTS, dense_start=True)
    return {
        label: {
            name: Band(rows + 1, np.broadcast_to(values, row_count)[rows], None)
            for name, values in curves.items()
        }
        for label, curves in totals.reference_curves.items()
    }
