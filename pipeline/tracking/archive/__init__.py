"""The ZIP file that moves sweeps between stores."""
