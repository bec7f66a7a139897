"""Arranges a figure's charts, title and legend on a Matplotlib Figure.

Margins are computed from character counts, which takes a fraction of a layout engine's time.
Lengths are in units of the font size unless stated otherwise.
"""

import io
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.typing import RcKeyType

from pipeline.config.schema.report_options import ReportOptions
from pipeline.figures.chart import Chart, FigureSpec, Heatmap, ReferenceLine, Text
from pipeline.figures.labels import count_text_columns, truncate_text, wrap_text
from pipeline.figures.render.fonts import (
    has_cff_outlines,
    select_font_families,
    suppress_glyph_warnings,
)
from pipeline.figures.render.matplotlib_chart import CHARACTER_WIDTH, create_line_artist, draw_chart
from pipeline.figures.styles import GRID_COLOR, REFERENCE_COLOR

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
# In inches. The print widths are those of ICML's two-column template.
_PRINT_WIDTHS = {"column": 3.25, "page": 6.75}
_MIN_PRINT_CELL_WIDTH, _SCREEN_CELL_WIDTH, _SCREEN_SINGLE_WIDTH = 2.1, 4.4, 7.6
_LINE, _BOTTOM, _RIGHT, _COLOR_BAR, _ROW, _LEGEND_KEY = 1.3, 3.9, 1.4, 7.0, 2.8, 4.6
_TITLE_SIZE = 1.2
_MAX_GROUPS_WITH_ALL_CHARTS = 6


class StyledFigure(Figure):
    """A Figure that keeps its style and fonts when it is saved or displayed later."""

    style: RcParams

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with rc_context(self.style), suppress_glyph_warnings():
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


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


class FigureLayout(NamedTuple):
    figure: StyledFigure
    cells: list[list[Box]]  # [row][column]: each chart with its labels, in points
    font_size: float


def lay_out_figure(spec: FigureSpec, report: ReportOptions) -> FigureLayout:
    """Draw `spec`. A figure for print (`report.width`) has no caption, and only `report.title`."""
    print_width = _PRINT_WIDTHS[report.width] if isinstance(report.width, str) else report.width
    font_size, dpi = (8, 300) if print_width else (10, 110)
    rows = _arrange_rows(spec.groups, print_width)
    column_count = max(map(len, rows))
    is_single = len(rows) == column_count == 1
    inches = print_width or (
        _SCREEN_SINGLE_WIDTH if is_single else _SCREEN_CELL_WIDTH * column_count
    )
    width = inches * 72 / font_size
    cell_width, max_columns = width / column_count, int(width / CHARACTER_WIDTH)

    title_lines = wrap_text(
        (report.title or "") if print_width else spec.title, int(max_columns / 1.35)
    )
    caption_lines = [] if print_width else wrap_text(spec.caption, max_columns)
    caption_top = 0.5 + _TITLE_SIZE * _LINE * len(title_lines)
    top, cells = caption_top + _LINE * len(caption_lines), []
    for row in rows:
        margin = 0.8 + _LINE * max(map(len, _wrap_titles(row, cell_width)))
        height = margin + _compute_plot_height(row, cell_width) + _BOTTOM
        cells.append(
            [Box(index * cell_width, top, cell_width, height) for index in range(len(row))]
        )
        top += height
    legend = spec.create_legend()
    labels = [truncate_text(name, min(70, max_columns - 8)) for name in legend]
    entry_width = _LEGEND_KEY + CHARACTER_WIDTH * max(map(count_text_columns, labels), default=0)
    legend_rows = math.ceil(len(labels) / max(1, width // entry_width))
    height = top + 1.45 * legend_rows + 0.8 * bool(labels)

    texts = [text for row in rows for chart in row for text in _list_texts(chart)]
    families = select_font_families("".join([spec.title, *labels, *texts]))
    style: RcParams = _STYLE | {"font.size": font_size, "font.family": [*families, "sans-serif"]}
    if any(map(has_cff_outlines, families)):
        style["pdf.fonttype"] = 3  # Matplotlib would embed such a font as an invalid Type 42
    with rc_context(style), suppress_glyph_warnings():
        figure = StyledFigure((inches, height * font_size / 72), dpi=dpi)
        figure.style = style
        FigureCanvasAgg(figure)  # with its own canvas, it caches the sizes of its texts
        if title_lines:
            text = figure.text(0.8 / width, 1 - 0.5 / height, "\n".join(title_lines), va="top")
            text.set(size=_TITLE_SIZE * font_size, weight="bold")
        if caption_lines:
            position = 0.8 / width, 1 - caption_top / height
            figure.text(*position, "\n".join(caption_lines), va="top", color=REFERENCE_COLOR)
        for row, boxes in zip(rows, cells, strict=True):
            plot_height = _compute_plot_height(row, cell_width)
            for chart, lines, box in zip(row, _wrap_titles(row, cell_width), boxes, strict=True):
                axes = figure.add_axes((0, 0, 1, 1))
                indent, plot_width = _fill_axes(axes, chart, cell_width, plot_height)
                axes.set_title("\n".join(lines), pad=0.45 * font_size)
                origin = (box.left + indent) / width, 1 - (box.top + box.height - _BOTTOM) / height
                axes.set_position((*origin, plot_width / width, plot_height / height))
        if labels:
            keys = [create_line_artist(line_style) for line_style in legend.values()]
            figure.legend(
                keys, labels, loc="lower center", ncols=math.ceil(len(labels) / legend_rows)
            )
    points = [[Box(*(font_size * length for length in box)) for box in row] for row in cells]
    return FigureLayout(figure, points, font_size)


def _arrange_rows(groups: Sequence[list[Chart]], print_width: float | None) -> list[list[Chart]]:
    """Each group starts a row, unless every group is a single chart."""
    if len(groups) > _MAX_GROUPS_WITH_ALL_CHARTS:  # an image has less room than the report
        groups = [group[:1] for group in groups]
    if all(len(group) == 1 for group in groups):
        groups = [[chart for group in groups for chart in group]]
    longest = max(map(len, groups))
    max_columns = (
        max(1, int(print_width // _MIN_PRINT_CELL_WIDTH)) if print_width else 3 + (longest > 9)
    )
    column_count = math.ceil(longest / math.ceil(longest / max_columns))
    return [
        group[start : start + column_count]
        for group in groups
        for start in range(0, len(group), column_count)
    ]


def _wrap_titles(row: Sequence[Chart], cell_width: float) -> list[list[str]]:
    """A title that repeats the one to its left is left out."""
    max_columns = int((cell_width - 4.5) / CHARACTER_WIDTH)
    titles = [chart.title for chart in row]
    pairs = zip(["", *titles], titles, strict=False)
    return [wrap_text(title, max_columns, 2) if title != left else [] for left, title in pairs]


def _compute_plot_height(row: Sequence[Chart], cell_width: float) -> float:
    if row_count := max(chart.row_count or 0 for chart in row):
        return max(9.0, _ROW * row_count)
    return (0.62 if cell_width < 40 else 0.52) * (cell_width - 5)


def _fill_axes(axes: Axes, chart: Chart, cell_width: float, height: float) -> tuple[float, float]:
    """Draw `chart` with its axis labels, and return the left margin and the width of the plot."""
    available = cell_width - (_COLOR_BAR if chart.select_layers(Heatmap) else _RIGHT)
    draw_chart(axes, chart, available - (1.2 if chart.row_count else 5), height)
    y_lines = wrap_text(chart.y.label, int((height + 1.5) / 0.55), 2)
    # Unlike `get_yticklabels`, this does not create the ticks, which is slow.
    tick_labels = axes.yaxis.get_major_formatter().format_ticks(list(axes.get_yticks()))
    tick_width = 0.64 * max(map(len, tick_labels), default=0) + 1.2
    if chart.row_count is None:
        tick_width = max(tick_width, 3.1)  # aligns the plots of most figures
    left = 0.6 + tick_width + _LINE * len(y_lines)
    width = available - left
    axes.set_xlabel(truncate_text(chart.x.label, int(available / 0.55)))
    axes.set_ylabel("\n".join(y_lines))
    axes.xaxis.set_label_coords(0.5, -2.2 / height)
    axes.yaxis.set_label_coords(-tick_width / width, 0.5)
    return left, width


def _list_texts(chart: Chart) -> Iterator[str]:
    yield chart.title
    for axis in chart.x, chart.y:
        yield from (axis.label, *(axis.ticks or {}).values())
    for layer in chart.layers:
        if isinstance(layer, Heatmap | ReferenceLine):
            yield layer.label
        elif isinstance(layer, Text):
            yield layer.text
