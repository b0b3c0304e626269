"""The settings of LDA. They are apart from `lda.py` so that reading a config does not import gensim."""

from topicap.io.settings import Count, Section


class LdaSettings(Section):
    words: Count  # how many of the most frequent words the topic model knows
    passes: Count  # epochs over the documents
    iterations: Count  # the maximum number of inference steps for each document
