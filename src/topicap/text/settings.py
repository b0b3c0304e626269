"""The settings of the vocabulary and of captions' lengths."""

from topicap.io.settings import Count, Few, Section


class TextSettings(Section):
    min_count: Count
    captions_per_image: Count
    train_words: Count
    decode_words: Few
