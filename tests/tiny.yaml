# On top of config/demo.yaml: the smallest run that still goes through every rule.
dataset:
  scenes: {train: 40, val: 6, test: 8}
text: {min_count: 2}
features:
  regions: {image_size: 32, grid: 2}
recipes:
  updown:
    model: {width: 16, word_width: 8, attention_width: 8}
    xe: {epochs: 2, sampling_every: 1}
  aoanet:
    model: {width: 16, word_width: 8, heads: 2}
    xe: {epochs: 2, sampling_every: 1}
evaluation:
  metrics: [bleu, rouge_l, cider]
compute: {device: cpu, precision: fp32}
