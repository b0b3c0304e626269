"""Forecast the time and disk space of unfinished jobs, for `topicap estimate`.

A few steps of each job's real code are timed on this machine, with random weights and a sample of the data,
and the times are scaled up to the whole dataset. `jobs.forecast` is the entry point.
"""
