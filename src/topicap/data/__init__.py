"""Datasets: readers for the forms that users have, the Parquet form, and the vocabulary."""
