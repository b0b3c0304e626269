"""The forms in which captions are stored. A new form is one module here and one line below."""

from topicap.data.formats import coco, flickr, karpathy, own

# Where several forms describe the same images, the earliest gives the captions.
FORMS = (
    coco.FORM,
    flickr.FORM,
    karpathy.FORM,
)
FALLBACK = own.FORM  # read only where there is none of those, as they come with many other tables
