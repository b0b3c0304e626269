"""`python -m topicap.pipeline.worker FOLDER THREADS LOG`: one of the processes of a training job."""

import sys
from pathlib import Path

from topicap.io.errors import Diverged
from topicap.io.files import write_json
from topicap.pipeline.cache import DIVERGED, read_stage
from topicap.pipeline.stage import Job, Stage
from topicap.runtime.launch import become_worker
from topicap.runtime.reporting import reporting

if __name__ == "__main__":
    folder, threads, log_file = sys.argv[1:]
    become_worker()
    with reporting(Path(log_file)):
        job = Job(Path(folder), int(threads))
        try:
            read_stage(Stage.by_rule()[job.folder.parent.name], job.folder).run(job)
        except Diverged as error:  # the job that started the workers decides what follows
            write_json(job.folder / DIVERGED, {"message": str(error)})
            raise
