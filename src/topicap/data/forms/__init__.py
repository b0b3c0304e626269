"""The forms in which captions are stored. A new form is one module here and one line below."""

from topicap.data.forms import coco, flickr, karpathy

# Where several forms describe the same images, the earliest gives the captions.
FORMS = (
    coco.FORM,
    flickr.FORM,
    karpathy.FORM,
)
