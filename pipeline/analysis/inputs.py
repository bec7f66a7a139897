"""The frozen inputs of a comparison. execution/comparison/assembly.py loads them."""

from dataclasses import dataclass
from typing import NamedTuple

from pipeline.analysis.curves import Curve
from pipeline.core.arrays import Floats, Integers

# The prefixes of the config keys that identify a panel, and a setting within it.
TASK_KEYS = "env", "steps", "episodes"
AGENT_KEYS = "agent", "features"

# The seed and the replicate count of each pooled run. An imported run has its id as its seed.
type PairingKey = tuple[tuple[int | str, int], ...]


class Trend(NamedTuple):
    """The unsmoothed main curve, in bins of consecutive rows. It does not depend on `window`.

    Attributes:
        edges: [bin + 1], the row at which each fine bin starts, then the row count.
        means: [bin], the mean of each fine bin.
        coarse: The means of a few coarse bins, for each group of replicates.
    """

    edges: Integers
    means: Floats
    coarse: Curve


@dataclass(frozen=True)
class Observations:
    """What the tests read of one setting.

    Attributes:
        samples: Each scalar by [replicate]; NaN where a replicate has no value.
        pairing_key: Equal for settings whose replicates, in order, had the same random streams.
        trend: None if the setting lacks the panel's main curve.
    """

    samples: dict[str, Floats]
    pairing_key: PairingKey
    trend: Trend | None = None
