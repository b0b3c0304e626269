"""Fetching what the default folder lacks of COCO and of Karpathy's split."""

from collections.abc import Iterator
from functools import cache
from itertools import count
from pathlib import Path

from pydantic import Field

from topicap.data import coco_download
from topicap.data.coco_download import ARCHIVES, DEFAULT_PATH, local_archive
from topicap.data.fingerprint import fingerprint_of, read_with_keys
from topicap.data.settings import DatasetSettings
from topicap.io.download import unreachable
from topicap.pipeline.cache import DIGESTS
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job, Stage, Unhashed


class DownloadStage(Stage):
    rule, version, files = "download", 1, ()
    cost = "download"
    in_report = False
    shows_settings = False

    parts: list[str]
    turn: int  # how often these parts were fetched before, and then deleted
    source: Unhashed[DatasetSettings] = Field(serialization_alias="dataset")

    def run(self, job: Job) -> None:
        for part in coco_download.lacking(self.source):
            coco_download.install(DEFAULT_PATH, ARCHIVES[part], self.source.mirror)
        found, keys = read_with_keys(DEFAULT_PATH, self.source, job.work_dir / DIGESTS)
        captions = sum(len(image.captions) for image in found.images)
        coco_download.vouch_for(found.root, fingerprint_of(found, keys), captions)

    def faults(self, folder: Path) -> Iterator[str]:
        for archive in (ARCHIVES[part] for part in self.parts):
            url = archive.address(self.source.mirror)
            if not local_archive(DEFAULT_PATH, archive).exists() and (cause := unreachable(url)):
                yield (
                    f"{url} cannot be downloaded ({cause}). Put {archive.name} into {DEFAULT_PATH}, "
                    "or name a server that has it in dataset.mirror."
                )

    def disk_bytes(self, work_dir: Path, images: int) -> dict[Path, int]:
        """All that is unpacked, and the largest archive, which is deleted once it has been."""
        archives = [ARCHIVES[part] for part in self.parts]
        to_fetch = [a.gigabytes for a in archives if not local_archive(DEFAULT_PATH, a).exists()]
        return {DEFAULT_PATH: int(1e9 * (sum(a.gigabytes for a in archives) + max(to_fetch, default=0)))}


@cache
def add_download(plan: Plan) -> Path | None:
    source = plan.settings.dataset
    if not (parts := coco_download.lacking(source)):
        return None
    turns = (plan.add(DownloadStage(parts=parts, turn=turn, source=source), "coco") for turn in count())
    return next(folder for folder in turns if not plan.is_finished(folder))
