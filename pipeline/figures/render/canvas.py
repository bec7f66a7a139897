"""Drawing primitives in pixels, from the bottom left, on Matplotlib's Agg renderer."""

import io
import math
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox, IdentityTransform
from PIL import Image

from pipeline.core.arrays import Array, Floats
from pipeline.figures.render.fonts import select_font_families, suppress_glyph_warnings
from pipeline.figures.styles import TEXT_COLOR, LineStyle

DPI = 100
_ANCHORS = {"left": 0.0, "bottom": 0.0, "center": 0.5, "right": 1.0, "top": 1.0}
_IDENTITY = IdentityTransform()


def _create_renderer(width: int, height: int) -> Any:
    return RendererAgg(width, height, DPI)  # type: ignore[no-untyped-call]


class Canvas:
    """A white image. Shapes are clipped to `clip_box`; text is not."""

    def __init__(self, width: int, height: int) -> None:
        self._renderer = _create_renderer(width, height)
        self._pixels = np.asarray(self._renderer.buffer_rgba())
        self._pixels[:] = 255
        self.clip_box: Bbox | None = None

    def _create_context(self, color: str, width: float, alpha: float = 1) -> GraphicsContextBase:
        context: GraphicsContextBase = self._renderer.new_gc()
        context.set_foreground(to_rgba(color, alpha), isRGBA=True)
        context.set_linewidth(width)
        context.set_clip_rectangle(self.clip_box)
        return context

    def draw_line(self, points: Floats, style: LineStyle) -> None:
        """Connect `points[point, (x, y)]`. NaN leaves a gap."""
        context = self._create_context(style.color, style.width, style.alpha)
        if style.dashes:
            context.set_dashes(0, [length * style.width for length in style.dashes])
        self._renderer.draw_path(context, Path(points), _IDENTITY)

    def draw_dots(self, points: Floats, color: str, radius: float) -> None:
        context, scale = self._create_context(color, 0), Affine2D().scale(radius)
        dot, centers = Path.unit_circle(), Path(points)
        self._renderer.draw_markers(context, dot, scale, centers, _IDENTITY, to_rgba(color))

    def fill_polygons(
        self, vertices: Floats, color: str, alpha: float = 1, edge_color: str | None = None
    ) -> None:
        """Fill `vertices[polygon, vertex, (x, y)]`."""
        context = self._create_context(edge_color or color, 0.4 if edge_color else 0)
        path = Path.make_compound_path_from_polys(vertices)
        self._renderer.draw_path(context, path, _IDENTITY, to_rgba(color, alpha))

    def draw_image(self, x: float, y: float, pixels: Array) -> None:
        """Blend `pixels[row, column, RGBA]`, whose row 0 is at the bottom, at (`x`, `y`)."""
        context = self._renderer.new_gc()
        self._renderer.draw_image(context, round(x), round(y), np.ascontiguousarray(pixels))

    def draw_text(
        self,
        x: float,
        y: float,
        pixels: Array,
        horizontal: str = "center",
        vertical: str = "center",
    ) -> None:
        """Draw the result of `rasterize_text`, aligned at (`x`, `y`)."""
        height, width = pixels.shape[:2]
        self.draw_image(x - width * _ANCHORS[horizontal], y - height * _ANCHORS[vertical], pixels)

    def encode_png(self, exact_colors: bool) -> bytes:
        """Without `exact_colors`, a palette halves the time and quarters the size."""
        image = Image.fromarray(self._pixels)
        if exact_colors:
            image = image.convert("RGB")
        else:
            image = image.quantize(method=Image.Quantize.FASTOCTREE)
            palette = np.reshape(image.getpalette() or [], (-1, 3))
            palette[palette.min(axis=1) >= 248] = 255  # quantization tints the background
            image.putpalette(palette.astype(np.uint8).tobytes())
        buffer = io.BytesIO()
        image.save(buffer, "png", compress_level=1)
        return buffer.getvalue()


@lru_cache(maxsize=2048)
def rasterize_text(
    text: str, size: float = 9, color: str = TEXT_COLOR, bold: bool = False
) -> Array:
    """Return `text`, of `size` points, as [row, column, RGBA] with row 0 at the bottom.

    Runs share nearly all the words of their labels and titles, so each word is laid out once.
    """
    em = size * DPI / 72
    height = math.ceil(1.3 * em)
    if " " in text and text.isascii():  # other scripts can reorder words
        space = np.zeros((height, round(em / 5), 4), np.uint8)
        words = [rasterize_text(word, size, color, bold) for word in text.split(" ")]
        return np.hstack([part for word in words for part in (space, word)][1:])
    font = FontProperties(
        family=select_font_families(text), size=size, weight="bold" if bold else "normal"
    )
    renderer = _create_renderer(math.ceil(1.5 * em * len(text)) + 2, height)
    context = renderer.new_gc()
    context.set_foreground(color)
    with suppress_glyph_warnings():
        renderer.draw_text(context, 1, round(em), text, font, 0)
    pixels = np.asarray(renderer.buffer_rgba())
    width = np.flatnonzero(pixels[..., 3].any(axis=0)).max(initial=0) + 2
    return pixels[::-1, :width].copy()
