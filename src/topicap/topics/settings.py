"""The settings of LDA."""

from topicap.io.settings import Count, Section


class LdaSettings(Section):
    words: Count
    passes: Count
    iterations: Count
