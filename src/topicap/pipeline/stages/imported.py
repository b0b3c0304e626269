"""The stage that reads region features which were extracted elsewhere into a feature store."""

from functools import cache
from pathlib import Path

from pydantic import Field

from topicap.data.stored import read_identities
from topicap.features.importers import feature_files, import_features, sample_features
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
        errors = import_features(self.path, images, self.ids, job.folder, self.identity)
        self.record_skipped(job, list(files.items()), "have no features to import", errors)

    def numbers_per_image(self) -> int:
        try:
            return min(features.regions.size for features in sample_features(self.path))
        except (InputError, OSError):  # Planning has reported this already.
            return 0


@cache
def _files_digest(plan: Plan, path: Path) -> str | InputError:
    """Return the digest of the features' files, or the reason why they cannot be imported.

    The error is returned so that it is cached too. The first records are checked before the digest is
    computed, because that reads every byte.
    """
    if not path.exists():
        return InputError(f"there is no file or folder {path}.")
    try:
        sample_features(path)
        root = path if path.is_dir() else path.parent
        files = [str(Path(file).relative_to(root)) for file in feature_files(path)]
        names = [Path(file).stem for file in files if file.endswith((".npz", ".npy"))]
        return digest([names, file_digests(root, files, plan.digests)])
    except InputError as error:
        return error


def add_imported(plan: Plan, features: str) -> Path:
    """Add the run that imports the config's features of this name, and return its folder."""
    settings = plan.settings.features[features]
    assert settings.files
    content = _files_digest(plan, settings.files)
    if isinstance(content, InputError):
        plan.add_error(f"features.{features}.files: {content}")
    stage = ImportedStage(
        ids=settings.ids,
        identity=digest([str(content), settings.ids, ImportedStage.version]),
        dataset=add_dataset(plan),
        source=plan.settings.dataset,
        path=settings.files,
    )
    data = data_of(plan)
    return plan.add(stage, f"{data.name}-imported", parts={"dataset": data.ids})
