"""Saving and reading a topic model's results: each topic's words, and each document's topics."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from topicap.data.dataset import Split
from topicap.data.stored import Example
from topicap.io.parquet import open_parquet, write_parquet

FORMAT = 1
WORDS = "words.parquet"


def _to_column(matrix: np.ndarray) -> pa.FixedSizeListArray:
    return pa.FixedSizeListArray.from_arrays(matrix.astype(np.float32).ravel(), matrix.shape[1])


def _read_matrix(file: pq.ParquetFile, column: str) -> np.ndarray:
    matrix = np.empty((file.metadata.num_rows, file.schema_arrow.field(column).type.list_size), np.float32)
    filled = 0
    for batch in file.iter_batches(4096, columns=[column]):
        matrix[filled : filled + len(batch)] = batch[column].flatten().to_numpy().reshape(len(batch), -1)
        filled += len(batch)
    return matrix


def write_words(folder: Path, words: Sequence[str], probabilities: np.ndarray) -> None:
    """Save the words and their probabilities, which have shape [topics, words]."""
    write_parquet(folder / WORDS, [pa.table({"word": words, "topics": _to_column(probabilities.T)})], FORMAT)


def read_words(folder: Path) -> tuple[list[str], np.ndarray]:
    """Return the words and their probability in each topic, with shape [words, topics]."""
    with open_parquet(folder / WORDS, FORMAT) as file:
        return file.read(["word"])["word"].to_pylist(), _read_matrix(file, "topics")


def top_words(folder: Path, count: int) -> list[list[str]]:
    """Return the `count` most probable words of each topic."""
    words, probabilities = read_words(folder)
    return [
        [words[index] for index in np.argsort(-topic, kind="stable")[:count]] for topic in probabilities.T
    ]


def write_posteriors(folder: Path, split: Split, chunks: Iterable[np.ndarray]) -> None:
    """Save the topic distribution of each document in a split. They must come in the dataset's order."""
    write_parquet(
        folder / f"{split}.parquet", (pa.table({"topics": _to_column(chunk)}) for chunk in chunks), FORMAT
    )


def read_posteriors(folder: Path, split: Split) -> np.ndarray:
    """Return the topic distribution of each document in a split, with shape [documents, topics]."""
    with open_parquet(folder / f"{split}.parquet", FORMAT) as file:
        return _read_matrix(file, "topics")


def topic_of_captions(folder: Path, split: Split, images: Sequence[Example]) -> list[np.ndarray]:
    """Return, for each image, an array with one topic id for each of its captions.

    The topic model in `folder` has one document for each image. Every word of a caption is shared out among
    the topics by P(topic | word, image), and the topic with the largest total is chosen. A caption with no
    known word gets its image's most probable topic.
    """
    words, word_given_topic = read_words(folder)
    posteriors = read_posteriors(folder, split)
    word_ids = {word: word_id for word_id, word in enumerate(words)}

    def topic(tokens: Sequence[str], image_topics: np.ndarray) -> int:
        known = [word_ids[word] for word in tokens if word in word_ids]
        if not known:
            return int(image_topics.argmax())
        joint = word_given_topic[known] * image_topics
        topic_given_word = joint / joint.sum(1, keepdims=True)
        return int(topic_given_word.sum(0).argmax())

    return [np.array([topic(tokens, posteriors[image.place]) for tokens in image.tokens]) for image in images]
