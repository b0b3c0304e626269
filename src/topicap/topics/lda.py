"""Latent Dirichlet allocation, with gensim."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from gensim.models import LdaModel

from topicap.io.errors import InputError
from topicap.io.progress import progress_bar
from topicap.topics.settings import LdaSettings
from topicap.topics.stop_words import STOP_WORDS

Document = Sequence[str]
MOST_IN_A_CHUNK = 4000
LEAST_CHUNKS = 20  # a small corpus still gets enough updates in each pass

# gensim adds its type's epsilon to each word's normaliser. With its defaults, fp32 and a word prior of
# 1 / topics, a word that is absent from the first chunk falls far below that and is never learned.
WORD_PRIOR = 0.1
DTYPE = np.float64


class TopicModel:
    """`LdaModel` repeats bit for bit from a seed, which `LdaMulticore` does not."""

    def __init__(self, documents: Sequence[Document], topics: int, settings: LdaSettings, seed: int) -> None:
        counts = Counter(word for document in documents for word in document if word not in STOP_WORDS)
        self.words = sorted(counts, key=lambda word: (-counts[word], word))[: settings.words]
        if not self.words:
            raise InputError("The training captions hold nothing but stop words, so they have no topics.")
        self._numbers = {word: number for number, word in enumerate(self.words)}
        self._seed = seed
        self._lda = LdaModel(
            num_topics=topics,
            id2word=dict(enumerate(self.words)),
            eta=WORD_PRIOR,
            iterations=settings.iterations,
            chunksize=min(MOST_IN_A_CHUNK, max(1, len(documents) // LEAST_CHUNKS)),
            eval_every=None,
            random_state=seed,
            dtype=DTYPE,
        )
        shuffled = [documents[index] for index in np.random.default_rng(seed).permutation(len(documents))]
        with progress_bar("topics", settings.passes * len(documents), "document") as bar:
            self._lda.update(_Corpus(shuffled, self._bag, bar.update), passes=settings.passes)

    def _bag(self, document: Document) -> list[tuple[int, int]]:
        return list(Counter(self._numbers[word] for word in document if word in self._numbers).items())

    def word_probabilities(self) -> np.ndarray:
        """[topics, words]"""
        return self._lda.get_topics()

    def posteriors(self, documents: Sequence[Document]) -> Iterator[np.ndarray]:
        """Chunks of [documents, topics]: dense, with no zero, each row summing to one.

        `get_document_topics` would drop small entries, and the KL divergence to them would be infinite.
        """
        self._lda.random_state = np.random.RandomState(self._seed)  # inference draws from it
        with progress_bar("posteriors", len(documents), "document", quiet_for=10) as bar:
            for start in range(0, len(documents), MOST_IN_A_CHUNK):
                gamma, _ = self._lda.inference(
                    [self._bag(d) for d in documents[start : start + MOST_IN_A_CHUNK]]
                )
                bar.update(len(gamma))
                yield (gamma / gamma.sum(1, keepdims=True)).astype(np.float32)


@dataclass
class _Corpus:
    """Bags of words, made as gensim asks for them, so that they are never all in memory."""

    documents: Sequence[Document]
    bag: Callable[[Document], list[tuple[int, int]]]
    advance: Callable[[], object]

    def __len__(self) -> int:
        return len(self.documents)

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        for document in self.documents:
            self.advance()
            yield self.bag(document)
