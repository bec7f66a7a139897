"""A run's figure as data, which the process that stores it renders."""

import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.figures.chart import Chart, FigureSpec


@dataclass(frozen=True)
class RunFigure:
    title: str
    charts: Sequence[Chart]

    def render_png(self) -> bytes:
        from pipeline.figures.render.raster import render_png  # imports Matplotlib

        return render_png(FigureSpec([list(self.charts)], title=self.title))

    def save(self, path: Path) -> None:
        """Write the PNG file. A drawing error is reported, and the run keeps its results."""
        try:
            content = self.render_png()
        except Exception as error:
            print(f"{path.name} of {self.title} could not be drawn: {error!r}", file=sys.stderr)
            path, content = path.with_name("traceback.txt"), traceback.format_exc().encode()
        path.write_bytes(content)
