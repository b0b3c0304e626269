# A fair test of the guided-attention paper on Flickr8k (docs/results.md). It goes on top of config/flickr8k.yaml.
# Settings are chosen on a quarter of the training images, and a baseline has as many trials as its method.
# studies/priors.yaml does the same for the prior-knowledge paper.

seeds: [1, 2, 3]
compute: {threads: 1}

rows:
  [guided-topic-xe, guided-oe-xe, guided-oe-quarter-xe, guided-oe-vgg-quarter-xe, guided-oe-att-quarter-xe]

comparisons:
  - [guided-topic-xe, guided-oe-xe]
  - [guided-oe-vgg-quarter-xe, guided-oe-quarter-xe]
  - [guided-oe-quarter-xe, guided-oe-att-quarter-xe]

recipes:
  guided:
    model: {width: 128, word_width: 128, attention_width: 64, mlp_width: 128, dropout: 0.1}
    xe: {patience: 2, learning_rate: 6.0e-3, decay: 0.7}

guidance:
  retrieval: {width: 128, word_width: 64, epochs: 5, learning_rate: 4.0e-3}

sweeps:
  guided-topic:
    row: topic-xe
    settings: {model.one_topic: [false, true], guidance.topics: [80, 20]}
    overrides: &quarter {train_share: 0.25}
  guided-oe:  # our reading, and those of the code of the paper's predecessor
    row: t-oe-resnet-xe
    settings:
      model.one_topic: [false, true]
      guidance.retrieval: [{topic_weight: 1.0, rectify: false}, {topic_weight: 0.2, rectify: true}]
    overrides: *quarter

models:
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
