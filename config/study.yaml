# A fair test of both papers on Flickr8k (docs/results.md). It goes on top of config/flickr8k.yaml.
# Settings are chosen on a quarter of the training images, and a baseline has as many trials as its method.
# The prior-knowledge paper is read literally here. studies/priors.yaml tries its other readings.

seeds: [1, 2, 3]
compute: {threads: 1}
evaluation: {metrics: [bleu, rouge_l, cider]}

rows:
  [up-xe, up-clta-xe, up-clta-sae-xe,
   guided-topic-xe, guided-oe-xe,
   guided-oe-quarter-xe, guided-oe-vgg-quarter-xe, guided-oe-att-quarter-xe]

comparisons:
  - [up-xe, up-clta-xe]
  - [up-xe, up-clta-sae-xe]
  - [guided-topic-xe, guided-oe-xe]
  - [guided-oe-vgg-quarter-xe, guided-oe-quarter-xe]
  - [guided-oe-quarter-xe, guided-oe-att-quarter-xe]

recipes:
  updown:
    model: {width: 128, word_width: 128, attention_width: 64, dropout: 0.2}
    xe: &xe {epochs: 20, patience: 2, learning_rate: 6.0e-3, decay: 0.7, sampling_step: 0.0}
    beam: 3
  guided:
    model: {width: 128, word_width: 128, attention_width: 64, mlp_width: 128, dropout: 0.1}
    xe: *xe

priors:
  sae: {width: 128, epochs: 5, batch_captions: 64, learning_rate: 1.0e-2, decay: 0.7, teacher_forcing: 1.0}

guidance:
  retrieval: {width: 128, word_width: 64, epochs: 5, learning_rate: 4.0e-3}

sweeps:
  shared:  # Up-Down and both methods on it take this winner
    row: updown-xe
    settings: {xe.learning_rate: [4.0e-3, 8.0e-3], model.dropout: [0.1, 0.3]}
    overrides: &quarter {train_share: 0.25}
  up:  # the part that CLTA replaces, in as many trials as the next two sweeps have
    row: up-shared-xe
    settings: {model.attention_width: [8, 16, 24, 32, 48, 64, 96]}
    overrides: *quarter
  up-clta:
    row: up-clta-shared-xe
    settings: {kl_weight: [0.01, 0.1], model.topics: [32, 128]}
    overrides: *quarter
  up-clta-sae:
    row: up-clta-sae-shared-xe
    settings: {sae: [{lambda_every: 5}, {lambda_every: 1}, {lambda_start: 0.9}]}
    overrides: *quarter
  guided-topic:
    row: topic-xe
    settings: {model.one_topic: [false, true], guidance.topics: [80, 20]}
    overrides: *quarter
  guided-oe:  # our reading, and those of the code of the paper's predecessor
    row: t-oe-resnet-xe
    settings:
      model.one_topic: [false, true]
      guidance.retrieval: [{topic_weight: 1.0, rectify: false}, {topic_weight: 0.2, rectify: true}]
    overrides: *quarter

models:
  up-shared: {winner_of: shared, paper: prior}
  up-clta-shared: {like: up-shared, overrides: {model: {attention: clta}}}
  up-clta-sae-shared: {like: up-clta, overrides: {sae: {kind: denoising}}}
  up: {winner_of: up}
  up-clta: {winner_of: up-clta}
  up-clta-sae: {winner_of: up-clta-sae}
  guided-topic: {winner_of: guided-topic}
  guided-oe: {winner_of: guided-oe}
  guided-oe-quarter: {like: guided-oe, overrides: *quarter}
  guided-oe-vgg-quarter: {like: guided-oe-quarter, overrides: {features: vgg}}
  guided-oe-att-quarter: {like: guided-oe-quarter, overrides: {model: {attention: additive}}}
  guided-one-topic:  # for results/diagnostics/topic_leak.csv: all of the predecessor's readings
    like: t-oe-resnet
    overrides:
      <<: *quarter
      model: {one_topic: true}
      guidance: {retrieval: {topic_weight: 0.2, rectify: true}}
