# Real photographs at laptop size: Flickr8k's official split, DINOv2 features and small models.

dataset:
  path: data/flickr8k

features:
  regions: &dino {backbone: "huggingface:facebook/dinov2-small", image_size: 168, crop: false, grid: 6}
  resnet: *dino  # the guided rows keep their names, and the `features` column says what they really saw
  vgg: {backbone: "huggingface:microsoft/resnet-50", image_size: 160, crop: false, grid: 5}

recipes:
  updown:
    model: {width: 256, word_width: 256, attention_width: 128, dropout: 0.3}
    xe: &xe
      {epochs: 20, patience: 2, batch_images: 25, learning_rate: 2.0e-3, decay: 0.75, decay_every: 1, sampling_step: 0.0}
    scst: &scst {epochs: 20, patience: 2, batch_images: 25, learning_rate: 3.0e-4, baseline: mean}
  aoanet:
    model: {width: 256, word_width: 256, refiner_layers: 2, dropout: 0.3}
    xe: *xe
    scst: *scst
  guided:
    model: {width: 256, word_width: 128, attention_width: 128, mlp_width: 256, dropout: 0.2}
    xe: {<<: *xe, patience: 3}  # validation CIDEr is noisy, and with 2 the `topic` row stops while still improving
    scst: *scst

models:
  updown-low-rate: {overrides: {xe: {learning_rate: 2.0e-3}}}  # here CLTA trains at its baseline's rate

priors:
  lda: {passes: 5}
  sae:  # an epoch has as many captions as Flickr8k's training split, even with priors.extra_captions
    {width: 256, init: mirrored, epochs: 3, epoch_captions: 30000, batch_captions: 64, learning_rate: 5.0e-4, decay: 0.5}

guidance:
  lda: {passes: 10}
  classifier: {widths: [512, 256, 256, 256], epochs: 30}
  retrieval: {width: 256, word_width: 128, epochs: 8, batch_captions: 64, learning_rate: 2.0e-3, patience: 1}

evaluation:
  metrics: [bleu, rouge_l, cider]  # With Java, you can add meteor and spice.
