"""Utilities that every package uses: errors, reading and writing files, hashing, downloads and settings."""
