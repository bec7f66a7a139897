"""Aggregates curves that no simulation produced."""

from collections.abc import Callable

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.metrics import MetricSchema
from pipeline.simulation.cost import count_groups
from pipeline.stages.aggregate import (
    MAX_TRACE_COUNT,
    Aggregate,
    bin_rows,
    concatenate_arrays,
    get_trace_edges,
    summarize_columns,
)
from pipeline.stages.aggregate.moments import Moments, combine_groups
from pipeline.stages.aggregate.scalars import summarize_curve
from pipeline.stages.simulate import split_range


def aggregate_curves(
    load_curves: Callable[[int], tuple[Floats, Floats]],
    replicate_count: int,
    row_count: int,
    schema: MetricSchema,
) -> Aggregate:
    """`load_curves(replicate)` returns two finite arrays, in the order of `schema.curves`.

    They are the curves [curve, row], and the values that the scalars average [curve, row or part].
    """
    groups, columns, traces = [], [], []
    group_count = min(count_groups(row_count), replicate_count)
    for group in split_range(range(replicate_count), group_count):
        groups.append([Moments.create_empty(row_count, False) for _ in schema.curves])
        for replicate in group:
            curves, scored_values = (np.ascontiguousarray(x)[None] for x in load_curves(replicate))
            own_columns: dict[str, Floats] = {}
            for index, spec in enumerate(schema.curves):
                groups[-1][index].add_replicates(curves, index)
                own_columns |= summarize_curve(spec, scored_values[:, index], has_gaps=False)
            columns.append(own_columns)
            if replicate < MAX_TRACE_COUNT:
                traces.append({s.name: bin_rows(curves[:, i]) for i, s in enumerate(schema.curves)})
    replicates = concatenate_arrays(columns)
    return Aggregate(
        curves={
            spec.name: combine_groups([moments[index] for moments in groups])
            for index, spec in enumerate(schema.curves)
        },
        replicates=replicates,
        scalars=summarize_columns(replicates),
        learned={},
        counts=np.zeros((0, 0), np.int64),
        schema=schema,
        evaluation={},
        traces={"step": get_trace_edges(row_count)[1:]} | concatenate_arrays(traces),
    )
