"""Training a captioner."""

from topicap.captioner import Captioner
from topicap.data.vocabulary import Vocabulary
from topicap.features.store import FeatureStore
from topicap.models.decoder import Sizes, build_decoder
from topicap.runs.job import Job
from topicap.settings.schema import CrossEntropySettings, ModelSettings, TextSettings
from topicap.stages.shared import examples_with_features, training_run
from topicap.training import loop
from topicap.training.captioning import CaptionData, CrossEntropy


def caption_data(job: Job) -> CaptionData:
    store = FeatureStore(job.inputs["features"])
    train, val = examples_with_features(job, store, "train"), examples_with_features(job, store, "val")
    return CaptionData(
        store, train, val, TextSettings(**job.settings["text"]), job.context["compute"]["batch_images"]
    )


def train(job: Job) -> None:
    data, vocabulary = caption_data(job), Vocabulary.load(job.inputs["vocabulary"])

    def task() -> CrossEntropy:
        decoder = build_decoder(
            ModelSettings(**job.settings["model"]), Sizes(len(vocabulary), *data.store.widths)
        )
        captioner = Captioner(decoder, vocabulary, data.store.origin, data.text.decode_words)
        return CrossEntropy(captioner, data, job.folder / "model", CrossEntropySettings(**job.settings["xe"]))

    loop.train(task, training_run(job))
