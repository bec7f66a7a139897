"""Runs every agent with its defaults on every built-in environment that accepts it.

`python -m tests.default_matrix [OVERRIDE...]` prints a table, and then each diagnosis with the
outcome of the overrides that it suggests.
"""

import re
import sys
from typing import NamedTuple

from pipeline.config.validation.components import load_packaged_components
from pipeline.core.errors import InputError
from pipeline.stages.aggregate import aggregate
from pipeline.stages.diagnostics import diagnose_run
from pipeline.stages.diagnostics.baseline import find_shortfall
from pipeline.stages.diagnostics.finished_run import FinishedRun, format_number
from pipeline.stages.simulate import simulate
from tests.helpers import compose_config

AGENTS = list(load_packaged_components("agent"))
ENVS = [name for name in load_packaged_components("env") if name != "dataset"]  # it needs a file


class Cell(NamedTuple):
    score: float
    has_shortfall: bool
    diagnosis: str | None

    @property
    def suggestion(self):
        """The overrides that the diagnosis names first, or None."""
        match = re.search(r"Try ((?:[\w.]+=[-\w.]*\w ?)+)", self.diagnosis or "")
        return match and match[1]


def evaluate_run(simulation, totals):
    metric = "reward" if simulation.env.is_bandit else totals.schema.curves[0].name
    shortfall = find_shortfall(FinishedRun(simulation.config, simulation.plan, totals))
    score = totals.scalars[f"final_{metric}"]
    return Cell(score, shortfall is not None, diagnose_run(simulation, totals))


def run_cell(line, directory=None):
    simulation = simulate(compose_config(line, directory))
    return evaluate_run(simulation, aggregate(simulation))


def format_table(cells):
    """`cells` maps (agent, env) to a Cell. An asterisk marks a score below the bar."""
    agents, envs = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    rows = [["agent", *envs], ["---"] * (1 + len(envs))]
    for agent in agents:
        own_cells = [cells.get((agent, env)) for env in envs]
        scores = [format_number(c.score) + "*" * c.has_shortfall if c else "" for c in own_cells]
        rows.append([f"`{agent}`", *scores])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def print_matrix(overrides):
    cells, notes = {}, []
    for agent in AGENTS:
        for env in ENVS:
            line = f"env={env} agent={agent} {overrides}"
            try:
                cell = cells[agent, env] = run_cell(line)
            except InputError:  # the agent does not fit
                continue
            if cell.has_shortfall:
                notes.append(f"- {line}: {cell.diagnosis}")
            if cell.suggestion:
                notes.append(f"  With {cell.suggestion}: {run_cell(f'{line} {cell.suggestion}')}")
    print(format_table(cells), "", *notes, sep="\n")


if __name__ == "__main__":
    print_matrix(" ".join(sys.argv[1:]))
