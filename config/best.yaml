# The best captions that a laptop trains: SigLIP features, small transformers and an ensemble (docs/results.md).
# It is set for Flickr8k. For another dataset of some thousand images, change dataset.path.

dataset:
  path: data/flickr8k

rows: [single-xe, together]
compute: {threads: 1}  # models this small gain more from running side by side

features:
  regions: {backbone: "huggingface:google/siglip-base-patch16-224", image_size: 224, crop: false, grid: 7}

recipes:
  transformer:
    model:
      {width: 256, word_width: 256, heads: 4, encoder_layers: 0, decoder_layers: 2, feed_forward_width: 512,
       dropout: 0.1, region_dropout: 0.2}
    xe:
      {epochs: 7, patience: 2, batch_images: 25, learning_rate: 2.0e-3, warmup_steps: 60, decay: 0.65,
       decay_every: 1, weight_decay: 0.1, label_smoothing: 0.1}
    scst: {epochs: 3, batch_images: 25, learning_rate: 2.0e-4, baseline: mean}

priors:  # for the transformer with the papers' methods, as in config/study.yaml
  lda: {passes: 5}
  sae: {width: 128, epochs: 5, batch_captions: 64, learning_rate: 1.0e-2, decay: 0.7, teacher_forcing: 1.0}

models:
  transformer-quarter: {like: transformer, overrides: &quarter {train_share: 0.25, xe: {epochs: 12, decay: 0.75}}}
  transformer-clta-sae-quarter: {like: transformer-clta-sae, overrides: *quarter}
  single: {like: transformer, overrides: {search: {length_penalty: 0.7}}}
  together: {ensemble: [transformer-xe, transformer-scst], overrides: {search: {length_penalty: 0.5}}}

comparisons: [[transformer-quarter-xe, transformer-clta-sae-quarter-xe]]
