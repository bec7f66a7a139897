"""The report's static figures, as SVG images whose charts the page shows one by one."""

import base64
import re
from typing import NamedTuple

from pipeline.config.schema.report_options import ReportOptions
from pipeline.figures.render.layout import Box, FigureLayout, lay_out_figure
from pipeline.figures.spec import FigureSpec

_MAX_NARROW_CELL_WIDTH = 34  # in font sizes: 11 px text on a 400 px screen


class PageImage(NamedTuple):
    """`screen` is "any", "wide" or "narrow". `size` and `cells` are in points."""

    screen: str
    base64_svg: str
    size: tuple[float, float]
    cells: list[list[Box]]


def create_page_images(
    spec: FigureSpec, layout: FigureLayout, svg: bytes | None
) -> list[PageImage]:
    """Return the image of `layout`, and a narrower one if its text is too small for a phone.

    `svg` is the file of `layout`, if it has been rendered already.
    """
    if layout.cells[0][0].width <= _MAX_NARROW_CELL_WIDTH * layout.figure.style["font.size"]:
        return [_create_image("any", layout, svg)]
    narrow = lay_out_figure(spec, "", ReportOptions(width="column"))
    return [_create_image("wide", layout, svg), _create_image("narrow", narrow, None)]


def _create_image(screen: str, layout: FigureLayout, svg: bytes | None) -> PageImage:
    # Indentation and all but one decimal of each coordinate are nearly half of the file.
    pieces = re.split(rb'( d="[^"]*")', svg or layout.figure.render_file("svg"))
    pieces[1::2] = [re.sub(rb"(?<=\.\d)\d+ ?| ?\n", b" ", path) for path in pieces[1::2]]
    compact = re.sub(rb">\n +<", b"><", b"".join(pieces))
    width, height = 72 * layout.figure.get_size_inches()
    return PageImage(screen, base64.b64encode(compact).decode(), (width, height), layout.cells)
