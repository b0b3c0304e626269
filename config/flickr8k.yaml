# Real photographs at laptop size: Flickr8k's official split, DINOv2 features and small models.

dataset:
  path: data/flickr8k

features:
  regions: {backbone: "huggingface:facebook/dinov2-small", image_size: 168, crop: false, grid: 6}

recipes:
  updown:
    model: {width: 256, word_width: 256, attention_width: 128, dropout: 0.3}
    xe: &xe {epochs: 8, batch_images: 25, learning_rate: 2.0e-3, decay: 0.6, decay_every: 2}
  aoanet:
    model: {width: 256, word_width: 256, refiner_layers: 2, dropout: 0.3}
    xe: *xe
