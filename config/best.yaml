# The best captions that a laptop trains: SigLIP features, a small transformer and an ensemble (docs/results.md).
# It is set for Flickr8k. For another dataset of some thousand images, change dataset.path.

dataset:
  path: data/flickr8k

rows: [single-scst, together]
evaluation:
  metrics: [bleu, rouge_l, cider]  # With Java and English captions, you can add meteor and spice.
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
    scst: {epochs: 6, batch_images: 25, learning_rate: 2.0e-4, baseline: mean}
  aoanet:  # only a member of the ensemble
    model: {width: 256, word_width: 256, refiner_layers: 1, dropout: 0.3}
    xe:
      {epochs: 7, patience: 2, batch_images: 25, learning_rate: 2.0e-3, decay: 0.7, decay_every: 1,
       weight_decay: 0.1, label_smoothing: 0.1}
    scst: {epochs: 6, batch_images: 25, learning_rate: 3.0e-4, baseline: mean}

priors:  # for the transformer with the papers' methods
  lda: {passes: 5}
  sae:
    {width: 128, epochs: 5, batch_captions: 64, learning_rate: 1.0e-2, decay: 0.7, teacher_forcing: 1.0,
     reverse: false, tied: false}

models:
  transformer-quarter: {like: transformer, overrides: &quarter {train_share: 0.25, xe: {epochs: 12, decay: 0.75}}}
  transformer-clta-sae-quarter: {like: transformer-clta-sae, overrides: *quarter}
  single: {like: transformer, overrides: &longer {search: {length_penalty: 1.5}}}
  together: {ensemble: [transformer-xe, transformer-scst, aoanet-xe, aoanet-scst], overrides: *longer}

comparisons: [[transformer-quarter-xe, transformer-clta-sae-quarter-xe]]
