"""The color of each run of a sweep, shared by MLflow's charts, the figures and the report."""

import colorsys

# Okabe & Ito (2008) without yellow, then colors from Paul Tol's schemes. Both palettes are
# designed for readers with a color vision deficiency.
PALETTE = (
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255",
    "#999933", "#332288", "#44AA99", "#EE3377", "#663300", "#AA4499", "#225522", "#777777",
)  # fmt: skip
# Increments of the R3 low-discrepancy sequence (Roberts, 2018): consecutive points are far apart.
_INCREMENTS = 0.8191725134, 0.6710436067, 0.5497004779


def get_run_color(index: int) -> str:
    """Return the color of the job at `index` (from 0) of a sweep, as `#RRGGBB`."""
    if index < len(PALETTE):
        return PALETTE[index]
    hue, lightness, saturation = (index * increment % 1 for increment in _INCREMENTS)
    channels = colorsys.hls_to_rgb(hue, 0.28 + 0.34 * lightness, 0.45 + 0.5 * saturation)
    return "#" + "".join(f"{round(255 * channel):02X}" for channel in channels)
