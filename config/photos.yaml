# Your own captioned photographs, from a few hundred to some thousands.
# Every other key is in config.yaml.

dataset:
  path: data/photos  # the folder with the images and their captions
  val_share: 0.1     # held out to choose the epoch, unless the captions come with a split
  test_share: 0.1    # held out for the table

# A small model that learns from your captions alone, a pretrained model tuned on them, the same as published,
# and the nearest photograph's caption. results/models/best is the best on validation.
rows: [aoanet-xe, pretrained, pretrained-zero, nearest]

text:
  min_count: 2
  train_words: null   # train on whole captions
  decode_words: null  # the length limit follows from them

features:
  regions: &dino {backbone: "huggingface:facebook/dinov2-small", image_size: 168, crop: false, grid: 6}
  resnet: *dino
  pretrained: {backbone: "pretrained:HuggingFaceTB/SmolVLM-500M-Instruct"}

recipes:
  aoanet:
    model: {width: 256, word_width: 256, refiner_layers: 1, dropout: 0.3}
    xe: {epochs: 12, batch_images: 10, learning_rate: 1.0e-3, decay_every: 2}
    scst: {epochs: 3, learning_rate: 1.0e-4}
    beam: 3
  pretrained:
    model: {rank: 16, layers: all, adapt_prompt: false}
    xe:
      epochs: 10              # at most: tuning stops after the first epoch that does not lower the validation loss
      patience: 1
      choose_by: loss
      similar_captions: true  # if your captions repeat, the model may reuse those of similar photographs
      batch_images: 4
      learning_rate: 5.0e-4
      decay: 0.7
    beam: 3
    search: {length_penalty: 1.0}

evaluation:
  metrics: [bleu, rouge_l, cider]  # METEOR and SPICE know only English
