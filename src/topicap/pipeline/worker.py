"""`python -m topicap.pipeline.worker FOLDER THREADS LOG`: one of the processes of a training job."""

import sys
from pathlib import Path

from topicap.pipeline.job import Job
from topicap.runtime.launch import become_worker
from topicap.runtime.reporting import reporting

if __name__ == "__main__":
    folder, threads, log_file = sys.argv[1:]
    become_worker()
    with reporting(Path(log_file)):
        Job.thaw(Path(folder), int(threads)).run()
