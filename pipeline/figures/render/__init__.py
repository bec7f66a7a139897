"""Draws charts: with Matplotlib, as a raster image, or in a browser."""
