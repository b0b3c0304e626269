"""`python -m topicap.runs.worker FOLDER THREADS LOG`: one of the processes that train a model together."""

import sys
from pathlib import Path

from topicap.launch import become_worker
from topicap.runs.job import Job, reporting

if __name__ == "__main__":
    folder, threads, log_file = sys.argv[1:]
    become_worker()
    with reporting(Path(log_file)):
        Job.thaw(Path(folder), int(threads)).run()
