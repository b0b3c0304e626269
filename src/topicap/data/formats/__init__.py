"""Readers that turn caption files into records. A new published format is a module here and a line below."""

from topicap.data.formats import coco, flickr, karpathy

# If files in several formats describe the same images, the first format listed here gives the captions.
PUBLISHED_FORMATS = (
    coco.FORMAT,
    flickr.FORMAT,
    karpathy.FORMAT,
)
