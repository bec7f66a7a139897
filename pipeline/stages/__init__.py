"""The four stages of a run: plain functions, with frozen dataclasses between them."""
