"""Errors, files, downloads, digests and the base of the settings classes."""
