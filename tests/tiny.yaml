# On top of config/demo.yaml: about the smallest run whose models still write sentences. It uses a real
# torchvision backbone, several captions an image, scheduled sampling and label smoothing, which the demo does not.
dataset:
  scenes: {train: 40, val: 6, test: 8}
text: {min_count: 2, captions_per_image: 5}
features:
  regions: &grid {backbone: "torchvision:resnet18", weights: untrained, image_size: 64, grid: 2}
  resnet: *grid
  vgg: {<<: *grid, image_size: 32, grid: 1}
recipes:
  updown:
    model: {width: 32, word_width: 32, attention_width: 8, dropout: 0.1}
    xe:
      <<: &xe {epochs: 8, batch_images: 5, decay: 0.8, decay_every: 3, sampling_every: 7}
      sampling_step: 0.05
    scst: &scst {epochs: 2, learning_rate: 1.5e-4}
  aoanet:
    model: {width: 32, word_width: 32, heads: 2, dropout: 0.1}
    xe: {<<: *xe, sampling_step: 0.05, label_smoothing: 0.2}
    scst: *scst
  guided:
    model: {width: 32, attention_width: 8, mlp_width: 32}
    xe: *xe
    scst: *scst
  transformer:
    xe: *xe
    scst: *scst
models:
  updown-low-rate: {overrides: {xe: {learning_rate: 5.0e-3}}}
priors:
  sae: {width: 12, epochs: 2}
guidance:
  classifier: {epochs: 2}
  retrieval: {width: 8, epochs: 2}
compute: {device: cpu, precision: fp32}
