"""The `text` section of the config: the vocabulary's threshold and the lengths of captions."""

from topicap.io.settings import Count, Section, SmallCount


class TextSettings(Section):
    min_count: Count  # a word that occurs less often in the training captions becomes the unknown token
    captions_per_image: Count  # the maximum number of an image's captions that training uses
    train_words: Count | None  # a longer training caption is cut to this many words; None cuts none
    decode_words: SmallCount | None  # the maximum length of a generated caption; None follows the data
