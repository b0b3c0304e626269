# The prior-knowledge paper's claims on Flickr8k, each with its best reading (docs/results.md).
# It goes on top of config/flickr8k.yaml, and runs from the top of the checkout.
# Readings are chosen on validation with a quarter of the images. A baseline has as many trials as its methods.

seeds: [1, 2, 3]
compute: {threads: 1}

rows:
  [up-mean-xe, up-xe, up-clta-xe, up-clta-sae-xe, up-clta-sae-text-xe,
   up-mean-quarter-xe, up-quarter-xe, up-clta-quarter-xe, up-clta-sae-quarter-xe, up-clta-sae-text-quarter-xe,
   aoa-xe, aoa-clta-sae-xe,
   up-scst, up-clta-sae-scst, aoa-scst, aoa-clta-sae-scst]

comparisons:
  - [up-mean-xe, up-xe]  # Does attention help?
  - [up-mean-xe, up-clta-xe]
  - [up-mean-quarter-xe, up-quarter-xe]
  - [up-mean-quarter-xe, up-clta-quarter-xe]
  - [up-xe, up-clta-xe]  # The paper's claims
  - [up-xe, up-clta-sae-xe]
  - [up-quarter-xe, up-clta-quarter-xe]
  - [up-quarter-xe, up-clta-sae-quarter-xe]
  - [aoa-xe, aoa-clta-sae-xe]
  - [up-scst, up-clta-sae-scst]
  - [aoa-scst, aoa-clta-sae-scst]
  - [up-xe, up-clta-sae-text-xe]  # Does text without images help most where images are few?
  - [up-quarter-xe, up-clta-sae-text-quarter-xe]

recipes:
  updown:  # the learning rates and Up-Down's dropout won in config/study.yaml
    model: {width: 128, word_width: 128, attention_width: 64, dropout: 0.1}
    xe: &xe {epochs: 30, patience: 2, learning_rate: 8.0e-3, decay: 0.7, sampling_step: 0.0}
    scst: &scst {epochs: 20, patience: 2}
    beam: 3
  aoanet:
    model: {width: 128, word_width: 128, heads: 4, refiner_layers: 1, dropout: 0.2}
    xe: {<<: *xe, learning_rate: 6.0e-3}
    scst: *scst

priors:
  sae:  # an epoch has as many captions as Flickr8k's training split, also when there are extra ones
    {width: 256, reverse: true, tied: true, init: mirrored, epochs: 3, epoch_captions: 30000, batch_captions: 64,
     learning_rate: 5.0e-4, decay: 0.5}

sweeps:
  up-clta:  # 12 trials
    row: up-readings-xe
    settings:
      model: &tanh [{tanh_in_7: false}, {tanh_in_7: true}, {tanh_in_5: true, tanh_in_7: true}]
      model.normalize: [false, true]
      xe.losses: [{}, {"studies.clta_readings:ReverseKL": 0.1}]
    overrides: &quarter {train_share: 0.25}
  up-clta-sae:  # 4 trials
    row: up-clta-any-sae-xe
    settings:
      priors.sae: [{init: mirrored}, {init: independent, learning_rate: 2.0e-3, epochs: 8, decay: 0.8}]
      sae.lambda_every: [1, 5]
    overrides: *quarter
  up:  # the part that CLTA replaces
    row: updown-xe
    settings: {model.attention_width: {low: 8, high: 256, log: true, integer: true}}
    trials: 16
    overrides: *quarter
  aoa-clta-sae:  # 6 trials
    row: aoa-readings-xe
    settings: {model: *tanh, model.normalize: [false, true]}
    overrides: *quarter
  aoa:  # 6 trials
    row: aoanet-xe
    settings: {model.heads: [1, 2, 4, 8, 16, 32]}
    overrides: *quarter

models:
  up-readings: {like: updown, overrides: {model: {attention: "studies.clta_readings:TanhCLTA"}}}
  up-clta-any-sae: {like: up-clta, overrides: {sae: {kind: denoising}}}
  aoa-readings:
    like: aoanet
    overrides:
      model: {attention: "studies.clta_readings:MultiHeadTanhCLTA"}
      sae: {kind: denoising, lambda_every: 1}

  up: {winner_of: up}
  up-mean: {like: up, overrides: {model: {attention: mean}}}
  up-clta: {winner_of: up-clta}
  up-clta-sae: {winner_of: up-clta-sae}
  up-clta-sae-text: {like: up-clta-sae, overrides: {priors: {extra_captions: data/coco-captions.txt}}}
  up-quarter: {like: up, overrides: *quarter}
  up-mean-quarter: {like: up-mean, overrides: *quarter}
  up-clta-quarter: {like: up-clta, overrides: *quarter}
  up-clta-sae-quarter: {like: up-clta-sae, overrides: *quarter}
  up-clta-sae-text-quarter: {like: up-clta-sae-text, overrides: *quarter}
  aoa: {winner_of: aoa}
  aoa-clta-sae: {winner_of: aoa-clta-sae}
