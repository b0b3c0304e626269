"""`python -m topicap.pipeline.worker FOLDER THREADS LOG`: one of the processes of a training job."""

import sys
from pathlib import Path

from topicap.pipeline.cache import read_stage
from topicap.pipeline.stage import Job, Stage
from topicap.runtime.launch import become_worker
from topicap.runtime.reporting import reporting

if __name__ == "__main__":
    folder, threads, log_file = sys.argv[1:]
    become_worker()
    with reporting(Path(log_file)):
        read_stage(Stage.by_rule()[Path(folder).parent.name], Path(folder)).run(
            Job(Path(folder), int(threads))
        )
