# On top of config/demo.yaml: the smallest run that still goes through every rule.
dataset:
  scenes: {train: 40, val: 6, test: 8}
text: {min_count: 2}
features:
  regions: &grid {image_size: 64, grid: 2}
  resnet: *grid
  vgg: {image_size: 32, grid: 1}
recipes:
  updown:
    model: {width: 16, word_width: 8, attention_width: 8, dropout: 0.1}
    xe: &xe {epochs: 2, batch_images: 15, sampling_every: 1}
  aoanet:
    model: {width: 16, word_width: 8, heads: 2, dropout: 0.1}
    xe: *xe
  guided:
    model: {width: 16, word_width: 8, attention_width: 8, mlp_width: 16}
    xe: *xe
priors:
  sae: {width: 12, epochs: 2}
guidance:
  classifier: {epochs: 2}
  retrieval: {width: 8, epochs: 2}
compute: {device: cpu, precision: fp32}
