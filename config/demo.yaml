# Generated scenes, in minutes on a laptop, with nothing to download. The figures show that the
# pipeline works; they say nothing about photographs.

dataset:
  path: null

features:
  regions: {backbone: "torchvision:resnet18", weights: untrained, image_size: 96, crop: false, grid: 3}

recipes:
  updown:
    model: {width: 64, word_width: 32, attention_width: 32, dropout: 0.1}
    xe: &xe {epochs: 10, batch_images: 15, learning_rate: 5.0e-3}
  aoanet:
    model: {width: 64, word_width: 32, heads: 4, refiner_layers: 1, dropout: 0.1}
    xe: *xe

compute:
  threads: 1  # models this small gain more from running side by side
