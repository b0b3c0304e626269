# The prior-knowledge paper's Table 1 in minutes on a CPU (docs/results.md). It needs only COCO's annotations
# and Karpathy's split in data/coco. The paper's width is 1,024, and its learning rate is 2e-3.

dataset:
  download: false
  limit: {val: 500}  # Validating on all 5,000 images would take longer than an epoch.
compute: {device: cpu, precision: fp32, threads: 1}

priors:
  sae:
    {width: 256, init: mirrored, epochs: 4, epoch_captions: 6400, batch_captions: 64, learning_rate: 5.0e-4,
     decay: 0.8}
