"""A figure as plain data, from which both the image files and the report are made."""

from dataclasses import dataclass, field

from pipeline.figures.chart import Chart, EdgeMarkers, Line
from pipeline.figures.styles import MUTED, LineStyle

_MAX_GROUPS_WITH_ALL_CHARTS = 6
_MAX_LEGEND_ENTRIES = 24


@dataclass(frozen=True)
class FigureSpec:
    """Charts in groups, such as the curves of one panel. A group's first chart is its main one.

    Attributes:
        caption: What the marks mean, as a phrase.
        extra_legend: Entries that no layer provides.
    """

    caption: str
    groups: list[list[Chart]]
    extra_legend: dict[str, LineStyle] = field(default_factory=dict)

    def select_printed_groups(self) -> list[list[Chart]]:
        """Return the groups of an image file, which has room for fewer charts than the report."""
        if len(self.groups) > _MAX_GROUPS_WITH_ALL_CHARTS:
            return [group[:1] for group in self.groups]
        return self.groups

    def list_axis_texts(self) -> list[str]:
        """Return the charts' titles and their fixed tick labels."""
        charts = [chart for group in self.groups for chart in group]
        return [text for c in charts for text in (c.title, *(c.x.ticks or {}).values()) if text]

    def list_line_styles(self) -> dict[str, LineStyle]:
        return {
            layer.name: layer.style
            for group in self.groups
            for chart in group
            for layer in chart.layers
            if isinstance(layer, Line | EdgeMarkers) and layer.name
        }

    def create_legend(self) -> dict[str, LineStyle]:
        styles = self.list_line_styles()
        listed = [name for name, style in styles.items() if style != MUTED][:_MAX_LEGEND_ENTRIES]
        legend = {name: styles[name] for name in listed}
        if len(listed) < len(styles):
            legend[f"{len(styles) - len(listed)} others"] = MUTED
        return legend | self.extra_legend
