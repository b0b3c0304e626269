"""The plan, the stages, their cache in `work/`, and the results. Importing any of it loads no torch.

A *stage* is a kind of work, such as training a captioner. A *run* is a stage with its settings and inputs,
and has a folder in `work/`. A *job* is a process that Snakemake starts to write that folder's files.
"""
