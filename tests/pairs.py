"""The captions of a results file with their references, as `topicap score` reads them."""

from topicap.metrics.pairing import read_results, with_references


def read_pairs(results, references):
    (paired,) = with_references([read_results(results)], references)
    return paired.captions, paired.references
