"""Reading region features that were made elsewhere into a store."""

from functools import cache
from pathlib import Path

from pydantic import Field

from topicap.data.stored import read_identities
from topicap.features.imports.files import feature_files
from topicap.features.imports.run import import_features
from topicap.io.digests import digest, file_digests
from topicap.io.errors import InputError
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job, Unhashed
from topicap.pipeline.stages.dataset import add_dataset, data_of
from topicap.pipeline.stores import StoreStage


class ImportedStage(StoreStage):
    rule, version = "imported", 1
    cost = "import"

    ids: str
    path: Unhashed[Path] = Field(serialization_alias="files")

    def run(self, job: Job) -> None:
        images = read_identities(self.dataset)
        files = {str(image.id): image.file for image in images}
        self.adopt(job, files)
        faults = import_features(self.path, images, self.ids, job.folder, self.identity)
        self.record_skipped(job, list(files.items()), "have no features to import", faults)

    def numbers_per_image(self) -> int:
        return 10 * 2048


@cache
def _content(plan: Plan, path: Path) -> str | InputError:
    if not path.exists():
        return InputError(f"there is no file or folder {path}.")
    try:
        root = path if path.is_dir() else path.parent
        files = [str(Path(file).relative_to(root)) for file in feature_files(path)]
        names = [Path(file).stem for file in files if file.endswith((".npz", ".npy"))]
        return digest([names, file_digests(root, files, plan.digests)])
    except InputError as error:
        return error


def add_imported(plan: Plan, features: str) -> Path:
    wanted, data = plan.settings.features[features], data_of(plan)
    assert wanted.files
    if isinstance(content := _content(plan, wanted.files), InputError):
        plan.fault(f"features.{features}.files: {content}")
    identity = digest([str(content), wanted.ids, ImportedStage.version])
    stage = ImportedStage(
        ids=wanted.ids,
        identity=identity,
        dataset=add_dataset(plan),
        source=plan.settings.dataset,
        path=wanted.files,
    )
    return plan.add(stage, f"{data.name}-imported", parts={"dataset": data.ids})
