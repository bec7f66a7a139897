"""Statistics over arrays. No text and no storage."""
