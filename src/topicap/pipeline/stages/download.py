"""The stage that downloads whatever the default folder lacks of COCO and of Karpathy's split."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pydantic import Field

from topicap.data import coco_download
from topicap.data.coco_download import ARCHIVES, DEFAULT_PATH, local_archive
from topicap.data.fingerprint import fingerprint_of, read_with_keys
from topicap.data.settings import DatasetSettings
from topicap.pipeline.cache import DIGESTS
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job, Stage, Unhashed


class DownloadStage(Stage):
    """Downloads into `data/coco`, so the run's own folder holds no data."""

    rule, version, files = "download", 1, ()
    cost = "download"
    in_report = False
    shows_settings = False

    parts: list[str]  # keys of `ARCHIVES`
    turn: int  # how many times these parts were downloaded before, and then deleted by the user
    source: Unhashed[DatasetSettings] = Field(serialization_alias="dataset")

    def run(self, job: Job) -> None:
        for part in coco_download.lacking(self.source):
            coco_download.install(DEFAULT_PATH, part, self.source)
        dataset, keys = read_with_keys(DEFAULT_PATH, self.source, job.work_dir / DIGESTS)
        captions = sum(len(image.captions) for image in dataset.images)
        found = fingerprint_of(dataset, keys)
        coco_download.verify_download(dataset.root, found, captions, self.source, job.work_dir)

    def preflight_errors(self, folder: Path) -> Iterator[str]:
        for part in self.parts:
            if problem := coco_download.find_problem(DEFAULT_PATH, part, self.source):
                yield problem

    def disk_bytes(self, work_dir: Path, images: int) -> dict[Path, int]:
        """Count the unpacked files, and only the largest archive, since each is deleted once it is unpacked.

        A destination that exists is counted apart, because it may be a link to another disk.
        """
        archives = [ARCHIVES[part] for part in self.parts]
        to_fetch = [archive for archive in archives if not local_archive(DEFAULT_PATH, archive).exists()]
        if to_fetch:
            archives.append(max(to_fetch, key=lambda archive: archive.gigabytes))
        sizes: Counter[Path] = Counter()
        for archive in archives:
            destination = DEFAULT_PATH / archive.folder
            sizes[destination if destination.exists() else DEFAULT_PATH] += int(1e9 * archive.gigabytes)
        return dict(sizes)


@cache
def add_download(plan: Plan) -> Path | None:
    """Add the download to the plan and return its run's folder, or return None if nothing is lacking."""
    source = plan.settings.dataset
    parts = coco_download.lacking(source)
    if not parts:
        return None
    turn = 0
    while True:
        folder = plan.add(DownloadStage(parts=parts, turn=turn, source=source), "coco")
        if not plan.is_finished(folder):
            return folder
        turn += 1
