"""The Matplotlib style of a comparison's figures, and their file formats."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.typing import RcKeyType

from pipeline.figures.render.fonts import (
    has_cff_outlines,
    select_font_families,
    suppress_glyph_warnings,
)
from pipeline.figures.styles import GRID_COLOR

type RcParams = dict[RcKeyType, object]

_STYLE: RcParams = {
    "text.parse_math": False,  # users' text stays text
    "text.usetex": False,
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # skips the search for what the title might overlap
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": GRID_COLOR,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.4,
    "legend.borderaxespad": 0.1,
    "pdf.fonttype": 42,  # embedded TrueType; many publishers refuse Type 3
    "svg.fonttype": "none",  # text stays searchable and editable
    "svg.hashsalt": "rl-testbed",
    "savefig.bbox": "standard",
}


def create_style(text: str, font_size: float) -> RcParams:
    """Return the rcParams of a figure that shows `text` at `font_size` points."""
    families = select_font_families(text)
    style: RcParams = _STYLE | {"font.size": font_size, "font.family": [*families, "sans-serif"]}
    if any(map(has_cff_outlines, families)):
        style["pdf.fonttype"] = 3  # Matplotlib would embed such a font as an invalid Type 42
    return style


@contextlib.contextmanager
def use_style(style: RcParams) -> Iterator[None]:
    with matplotlib.rc_context(style), suppress_glyph_warnings():
        yield


class StyledFigure(Figure):
    """A Figure that keeps its style and fonts when it is saved or displayed later."""

    style: RcParams

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with use_style(self.style):
            super().savefig(*args, **kwargs)

    def render_file(self, file_format: str) -> bytes:
        options: dict[str, dict[str, object]] = {
            "png": {"pil_kwargs": {"compress_level": 2}},
            "svg": {"metadata": {"Date": None}},
            "pdf": {"metadata": {"CreationDate": None}},
        }
        buffer = io.BytesIO()
        self.savefig(buffer, format=file_format, dpi="figure", **options[file_format])
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render_file("png")
