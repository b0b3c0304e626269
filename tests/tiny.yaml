# On top of config/demo.yaml: about the smallest run whose models still write sentences.
dataset:
  scenes: {train: 40, val: 6, test: 8}
text: {min_count: 2}
features:
  regions: &grid {image_size: 64, grid: 2}
  resnet: *grid
  vgg: {image_size: 32, grid: 1}
recipes:
  updown:
    model: {width: 32, attention_width: 8, dropout: 0.1}
    xe: &xe {epochs: 8, batch_images: 5, sampling_every: 7}
  aoanet:
    model: {width: 32, heads: 2, dropout: 0.1}
    xe: *xe
  guided:
    model: {width: 32, attention_width: 8, mlp_width: 32}
    xe: *xe
  transformer:
    xe: *xe
priors:
  sae: {width: 12, epochs: 2}
guidance:
  classifier: {epochs: 2}
  retrieval: {width: 8, epochs: 2}
compute: {device: cpu, precision: fp32}
