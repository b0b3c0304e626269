# The prior-knowledge paper's claims on Flickr8k, each with its best reading (docs/results.md).
# It goes on top of config/flickr8k.yaml, and runs from the top of the checkout.
# Readings are chosen on validation with a quarter of the images. A baseline has as many trials as its methods.

seeds: [1, 2, 3]
compute: {threads: 1}

rows:
  [up-xe, up-clta-sae-xe, up-clta-sae-text-xe,
   up-mean-quarter-xe, up-quarter-xe, up-clta-quarter-xe, up-clta-sae-quarter-xe, up-clta-sae-text-quarter-xe,
   aoa-quarter-xe, aoa-clta-sae-quarter-xe,
   up-quarter-scst, up-clta-sae-quarter-scst, aoa-quarter-scst, aoa-clta-sae-quarter-scst]

comparisons:
  - [up-mean-quarter-xe, up-quarter-xe]  # Does attention help?
  - [up-mean-quarter-xe, up-clta-quarter-xe]
  - [up-quarter-xe, up-clta-quarter-xe]  # The paper's claims
  - [up-quarter-xe, up-clta-sae-quarter-xe]
  - [up-xe, up-clta-sae-xe]
  - [aoa-quarter-xe, aoa-clta-sae-quarter-xe]
  - [up-quarter-scst, up-clta-sae-quarter-scst]
  - [aoa-quarter-scst, aoa-clta-sae-quarter-scst]
  - [up-quarter-xe, up-clta-sae-text-quarter-xe]  # Does text without images help most where images are few?
  - [up-xe, up-clta-sae-text-xe]
  - [up-clta-sae-quarter-xe, up-clta-sae-text-quarter-xe]
  - [up-clta-sae-xe, up-clta-sae-text-xe]

recipes:
  updown:  # for the baseline, this learning rate and dropout beat 4.0e-3 and 0.3 on validation
    model: {width: 128, word_width: 128, attention_width: 64, dropout: 0.1}
    xe: &xe {epochs: 30, learning_rate: 8.0e-3, decay: 0.7}
    # With a quarter of the images, an epoch gains less than the noise in validation CIDEr, so patience would stop runs by chance.
    scst: &scst {epochs: 15, patience: null}
    beam: 3
  aoanet:
    model: {width: 128, word_width: 128, heads: 4, refiner_layers: 1, dropout: 0.2}
    xe: {<<: *xe, learning_rate: 6.0e-3}  # it beat 3.0e-3 on validation
    scst: *scst

sweeps:  # each of the first three starts from the winner of the one before it
  attention:  # 4 trials
    row: up-literal-xe
    settings:
      model:
        - {topics: 128}
        - {topics: 32}
        - {topics: 32, attention: &tanh "studies.clta_readings:TanhCLTA", tanh_in_7: true}
        - {topics: 32, attention: *tanh, tanh_in_5: true, tanh_in_7: true}
    overrides: &quarter {train_share: 0.25}
  up-clta:  # 4 trials, of which the first is the winner above
    row: up-attention-xe
    settings:
      model.normalize: [false, true]
      xe.losses: [{}, {"studies.clta_readings:ReverseKL": 0.1}]
    overrides: *quarter
  up-clta-sae:  # 3 trials
    row: up-clta-any-sae-xe
    settings: {sae: [{lambda_every: 5}, {lambda_every: 1}, {lambda_every: 1, state: first}]}
    overrides: *quarter
  up:  # 10 trials of the part that CLTA replaces
    row: updown-xe
    settings: {model.attention_width: [8, 12, 16, 24, 32, 40, 48, 64, 96, 128]}
    overrides: *quarter
  normalize:  # No row takes this winner. It shows whether the best reading's lead holds with further seeds.
    row: up-literal-xe
    settings: {model.normalize: [false, true]}
    seeds: [1, 2, 3]
    overrides: *quarter

models:
  up-literal: {like: updown, overrides: {model: {attention: clta}}}
  up-attention: {winner_of: attention}
  up-clta-any-sae: {like: up-clta, overrides: {sae: {kind: denoising}}}

  up: {winner_of: up}
  up-clta: {winner_of: up-clta}
  up-clta-sae: {winner_of: up-clta-sae}
  up-clta-sae-text:  # LDA makes one pass, which already reads three times as many captions as it does without COCO's
    like: up-clta-sae
    overrides: {priors: {extra_captions: data/coco-captions.txt, lda: {passes: 1}}}
  up-quarter: {like: up, overrides: *quarter}
  up-mean-quarter: {like: up-quarter, overrides: {model: {attention: mean}}}
  up-clta-quarter: {like: up-clta, overrides: *quarter}
  up-clta-sae-quarter: {like: up-clta-sae, overrides: *quarter}
  up-clta-sae-text-quarter: {like: up-clta-sae-text, overrides: *quarter}
  aoa-quarter: {like: aoanet, overrides: *quarter}
  aoa-clta-sae-quarter:  # Neither AoANet has a sweep. This one takes the settings that won on Up-Down.
    like: aoanet-clta-sae
    overrides: {<<: *quarter, model: {normalize: true}, sae: {lambda_every: 1, state: first}}

  # Two readings that lost, for results/diagnostics/attention_movement.csv.
  up-literal-quarter: {like: up-literal, overrides: *quarter}
  up-tanh-quarter: {like: up-literal-quarter, overrides: {model: {topics: 32, attention: *tanh, tanh_in_7: true}}}
