# Flickr30k at the papers' settings: the guided-attention paper's second dataset, for its Tables 3 and 4.
# The folder holds the images and Karpathy's dataset_flickr30k.json, or results_20130124.token and split lists.

dataset:
  path: data/flickr30k

rows: [topic-xe, t-oe-vgg-xe, t-oe-resnet-xe, t-oe-att-xe]
