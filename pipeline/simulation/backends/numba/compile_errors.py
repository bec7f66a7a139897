"""Reduces Numba's nested error report to the innermost cause and the user's line."""

import linecache
import re
from pathlib import Path

from pipeline.core.agent import get_observation_type
from pipeline.core.components import PACKAGE
from pipeline.simulation.plan import SimulationPlan


def describe_compile_error(report: str, plan: SimulationPlan) -> str:
    report = re.sub(r"\x1b\[\d*m", "", report)
    locations = list(re.finditer(r'File "(.+)", line (\d+):', report))
    if not locations:
        return f"The plug-in cannot be compiled: {report}"
    lines = report[: locations[0].start()].rpartition("Failed in nopython mode")[2].splitlines()[1:]
    cause = " ".join(" ".join(lines).split()).partition(" There are ")[0]
    # A wrong argument fails inside this package, so its caller has the line to correct.
    callers = (x for x in locations if not Path(x[1]).resolve().is_relative_to(PACKAGE))
    path, line_number = next(callers, locations[0]).groups()
    source = linecache.getline(path, int(line_number)).strip()
    advice = (
        "Compiled methods may change only the contents of arrays, and call only what Numba"
        " supports. Without @compiled, the class runs as ordinary Python."
    )
    takes_vectors = get_observation_type(plan.agent) == "vector"
    if plan.env.is_bandit and plan.env.observation_size and not takes_vectors:
        hint = 'The state is the number 0, unless the agent sets observation_type = "vector".'
        advice = f"{hint} {advice}"
    return f"{path}, line {line_number} cannot be compiled:\n    {source}\n{cause[:400]}\n{advice}"
