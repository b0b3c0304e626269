# A trial of the COCO config: every row passes through every real stage, on a few hundred images and for
# one epoch. Run it first, to find a missing driver, address or program in minutes and not after days.
# Its scores mean nothing. The full run reuses its downloads, its environment and its features.

dataset:
  limit: {train: 200, val: 50, test: 50}

text:
  min_count: 2  # so few captions would leave almost no words at the usual 6

recipes:
  updown: &one-epoch {xe: {epochs: 1}, scst: {epochs: 1}}
  aoanet: *one-epoch
  guided: *one-epoch
  transformer: *one-epoch

priors:
  sae: {epochs: 1}

guidance:
  classifier: {epochs: 1}
  retrieval: {epochs: 1}

compute:
  shards: 2
