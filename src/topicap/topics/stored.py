"""A topic model's results in Parquet: each topic's words, and each document's topics."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from topicap.data.dataset import Split
from topicap.io.parquet import open_parquet, write_parquet

FORMAT = 1
WORDS = "words.parquet"


def _vectors(matrix: np.ndarray) -> pa.FixedSizeListArray:
    return pa.FixedSizeListArray.from_arrays(matrix.astype(np.float32).ravel(), matrix.shape[1])


def _matrix(file: pq.ParquetFile, column: str) -> np.ndarray:
    matrix = np.empty((file.metadata.num_rows, file.schema_arrow.field(column).type.list_size), np.float32)
    filled = 0
    for batch in file.iter_batches(4096, columns=[column]):
        matrix[filled : filled + len(batch)] = batch[column].flatten().to_numpy().reshape(len(batch), -1)
        filled += len(batch)
    return matrix


def write_words(folder: Path, words: Sequence[str], probabilities: np.ndarray) -> None:
    """A row a word, with its probability in each topic."""
    write_parquet(folder / WORDS, [pa.table({"word": words, "topics": _vectors(probabilities.T)})], FORMAT)


def read_words(folder: Path) -> tuple[list[str], np.ndarray]:
    """The words, and their probabilities [words, topics]."""
    with open_parquet(folder / WORDS, FORMAT) as file:
        return file.read(["word"])["word"].to_pylist(), _matrix(file, "topics")


def top_words(folder: Path, count: int) -> list[list[str]]:
    """Each topic's likeliest words."""
    words, probabilities = read_words(folder)
    return [
        [words[index] for index in np.argsort(-topic, kind="stable")[:count]] for topic in probabilities.T
    ]


def write_posteriors(folder: Path, split: Split, chunks: Iterable[np.ndarray]) -> None:
    """A row a document, in the order of the dataset's Parquet file."""
    write_parquet(
        folder / f"{split}.parquet", (pa.table({"topics": _vectors(chunk)}) for chunk in chunks), FORMAT
    )


def read_posteriors(folder: Path, split: Split) -> np.ndarray:
    with open_parquet(folder / f"{split}.parquet", FORMAT) as file:
        return _matrix(file, "topics")
