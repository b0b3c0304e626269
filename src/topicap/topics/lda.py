"""Training a latent Dirichlet allocation (LDA) topic model with gensim."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from gensim.models import LdaModel

from topicap.io.errors import InputError
from topicap.io.progress import progress_bar
from topicap.text.words import STOP_WORDS, has_letter_or_digit
from topicap.topics.settings import LdaSettings

Document = Sequence[str]
MAX_CHUNK_SIZE = 4000  # documents in one update
MIN_CHUNKS = 20  # updates in each pass, however small the corpus is

# gensim adds the dtype's epsilon to each word's normaliser. With its defaults (float32, and a word prior of
# 1 / topics), a word that is absent from the first chunk falls far below epsilon and is never learned.
WORD_PRIOR = 0.1
DTYPE = np.float64


class TopicModel:
    """An LDA model, which is trained on the documents when it is constructed.

    gensim's `LdaModel` is used because a seed reproduces it exactly. `LdaMulticore` is not reproducible.
    """

    def __init__(self, documents: Sequence[Document], topics: int, settings: LdaSettings, seed: int) -> None:
        counts = Counter(word for document in documents for word in document if word not in STOP_WORDS)
        candidates = filter(has_letter_or_digit, counts)  # tokens can also be brackets and symbols
        self.words = sorted(candidates, key=lambda word: (-counts[word], word))[: settings.words]
        if not self.words:
            raise InputError(
                "No topics can be learned: the training captions contain nothing but stop words."
            )
        self._word_ids = {word: word_id for word_id, word in enumerate(self.words)}
        self._seed = seed
        self._lda = LdaModel(
            num_topics=topics,
            id2word=dict(enumerate(self.words)),
            eta=WORD_PRIOR,
            iterations=settings.iterations,
            chunksize=min(MAX_CHUNK_SIZE, max(1, len(documents) // MIN_CHUNKS)),
            eval_every=None,
            random_state=seed,
            dtype=DTYPE,
        )
        shuffled = [documents[index] for index in np.random.default_rng(seed).permutation(len(documents))]
        with progress_bar("topics", settings.passes * len(documents), "document") as bar:
            self._lda.update(_Corpus(shuffled, self._bag_of_words, bar.update), passes=settings.passes)

    def _bag_of_words(self, document: Document) -> list[tuple[int, int]]:
        """Return the id and the count of each known word in the document."""
        return list(Counter(self._word_ids[word] for word in document if word in self._word_ids).items())

    def word_probabilities(self) -> np.ndarray:
        """Return each topic's distribution over `self.words`, with shape [topics, words]."""
        return self._lda.get_topics()

    def posteriors(self, documents: Sequence[Document]) -> Iterator[np.ndarray]:
        """Yield the documents' topic distributions, in chunks of shape [documents, topics].

        Every probability is above zero. gensim's `get_document_topics` is avoided because it drops small
        probabilities, which would make a KL divergence to the distribution infinite.
        """
        self._lda.random_state = np.random.RandomState(self._seed)  # inference starts from random values
        with progress_bar("posteriors", len(documents), "document", quiet_for=10) as bar:
            for start in range(0, len(documents), MAX_CHUNK_SIZE):
                chunk = documents[start : start + MAX_CHUNK_SIZE]
                gamma, _ = self._lda.inference([self._bag_of_words(document) for document in chunk])
                bar.update(len(gamma))
                yield (gamma / gamma.sum(1, keepdims=True)).astype(np.float32)


@dataclass
class _Corpus:
    """A gensim corpus that makes each bag of words on demand, so that they are never all in memory."""

    documents: Sequence[Document]
    bag_of_words: Callable[[Document], list[tuple[int, int]]]
    advance: Callable[[], object]  # moves the progress bar

    def __len__(self) -> int:
        return len(self.documents)

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        for document in self.documents:
            self.advance()
            yield self.bag_of_words(document)
