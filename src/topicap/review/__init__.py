"""Correcting a sheet of captions on a local page, and exporting it as sidecars. Nothing here needs torch."""
