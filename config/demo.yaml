# Generated scenes, in minutes on a laptop, with nothing to download. The figures show that the
# pipeline works; they say nothing about photographs.

dataset:
  path: null
  scenes: {train: 1200, val: 200, test: 200}

text:
  captions_per_image: 1  # a scene's captions all state the same facts, so a batch gains more from other scenes

# Histograms of colours and edges stand in for all three of the papers' backbones.
features:
  regions: &grid {backbone: "builtin:histograms", image_size: 96, crop: false, grid: 3}
  resnet: *grid
  vgg: {backbone: "builtin:histograms", image_size: 64, crop: false, grid: 2}

recipes:
  updown:
    model: {width: 96, word_width: 64, attention_width: 32, dropout: 0.0}
    xe: &xe
      {epochs: 10, batch_images: 30, learning_rate: 5.0e-3, decay: 0.2, decay_every: 7, label_smoothing: 0.0,
       sampling_step: 0.0}
    scst: &scst {epochs: 2, batch_images: 20, learning_rate: 3.0e-4}
  aoanet:
    model: {width: 96, word_width: 64, heads: 4, refiner_layers: 1, dropout: 0.0}
    xe: *xe
    scst: *scst
  guided:
    model: {width: 64, word_width: 32, attention_width: 32, mlp_width: 64}
    xe: *xe
    scst: *scst
  transformer:
    model: {width: 48, word_width: 48, heads: 4, encoder_layers: 1, decoder_layers: 1, feed_forward_width: 96, dropout: 0.0, region_dropout: 0.0}
    xe: {<<: *xe, warmup_steps: 10}
    scst: *scst

models:
  # As in the paper, Up-Down with CLTA trains at a lower learning rate than Up-Down. This is its control.
  updown-low-rate: {overrides: {xe: {learning_rate: 3.0e-3}}}
  updown-clta: {overrides: {model: {topics: 8}}}
  updown-clta256: {overrides: {model: {topics: 16}}}
  updown-clta512: {overrides: {model: {topics: 32}}}
  aoanet-clta: {overrides: {model: {topics: 8}}}
  transformer-clta: {overrides: {model: {topics: 8}}}

priors:
  sae: {width: 48, epochs: 2, batch_captions: 64, learning_rate: 1.0e-2}

guidance:
  topics: 12
  classifier: {widths: [64, 64, 32, 32], epochs: 10, dropout: 0.0}
  retrieval: {width: 48, word_width: 16, epochs: 2, batch_captions: 64, learning_rate: 5.0e-3}

evaluation:
  metrics: [bleu, rouge_l, cider]  # add meteor for about 7 seconds a row

compute:
  threads: 1  # models this small gain more from running side by side
