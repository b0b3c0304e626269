# COCO at the papers' settings. This file holds every key; another config file overrides it key by key.

dataset:
  path: data/coco         # the dataset's folder (docs/datasets.md); null: the generated scenes below
  splits: null            # Karpathy's JSON or a folder of split lists, if they are not in that folder
  seed: 0                 # of generated scenes, and of the split that a dataset with none is given
  val_share: 0.05         # that split's shares of validation ...
  test_share: 0.05        # ... and test images
  skip_bad_images: false  # true: leave out missing and unreadable images, and count them in the table
  scenes: {train: 600, val: 100, test: 100}  # how many are generated when `path` is null

rows: [updown-xe, aoanet-xe]  # the table's rows, each <model>-<training>
seeds: [1]                    # a row is trained once for each, and shows their mean
work_dir: work                # every stage's results, by hash
results_dir: results          # the tables and models of the config that ran last

text:
  min_count: 6           # a word seen less often in the training split is unknown
  captions_per_image: 5  # an image with more gives a fresh draw of this many each epoch
  train_words: 16        # training captions are cut here
  decode_words: 20       # generated captions are cut here

# Named ways to turn an image into features. A recipe picks one.
features:
  regions:
    backbone: torchvision:resnet152  # a ResNet or VGG of torchvision, or huggingface:<name on the hub>
    weights: pretrained              # or untrained, or a local file (for huggingface, a folder)
    image_size: 224                  # the side of the square that the backbone sees
    crop: true                       # true: the backbone's own centre crop; false: the whole picture
    grid: 7                          # its feature map is pooled to grid × grid regions

# How a kind of captioner is built, trained and decoded.
recipes:
  updown:
    features: regions
    model:
      decoder: updown
      attention: additive
      width: 1000           # of the LSTMs and of the projected regions
      word_width: 1000
      attention_width: 512  # of additive attention
      dropout: 0.5
    xe:                     # cross-entropy training, with Adam
      epochs: 30
      batch_images: 10
      learning_rate: 5.0e-4
      decay: 0.8            # the rate is multiplied by this ...
      decay_every: 3        # ... after this many epochs
      clip_value: 0.1       # each gradient entry is clipped to ± this; null: not at all
      label_smoothing: 0.0
      sampling_step: 0.05   # scheduled sampling: the chance of feeding the model its own word rises by this ...
      sampling_every: 5     # ... after this many epochs
    beam: 5                 # for the test split; validation is always greedy
  aoanet:
    features: regions
    model:
      decoder: aoanet
      attention: multi-head
      width: 1024
      word_width: 1024
      heads: 8
      refiner_layers: 6
      dropout: 0.5
    xe:
      epochs: 25
      batch_images: 10
      learning_rate: 2.0e-4
      decay: 0.8
      decay_every: 3
      clip_value: 0.1
      label_smoothing: 0.2
      sampling_step: 0.05
      sampling_every: 5
    beam: 2

# The models that `rows` can name: each is a recipe and some overrides on it.
models:
  updown:
    recipe: updown
    overrides: {}                 # any keys of a recipe, such as {xe: {learning_rate: 2.0e-4}}
    paper: prior                  # the table's `paper` column
    published_cider: {xe: 113.3}  # as published in that paper's Table 2; shown only on Karpathy's COCO split
  aoanet:
    recipe: aoanet
    paper: prior
    published_cider: {xe: 118.4}

evaluation:
  metrics: [bleu, meteor, rouge_l, cider, spice]  # one that cannot be computed is left empty, with a note

# How the work is done. Changing these reruns nothing.
compute:
  device: auto            # or cpu, cuda, mps
  precision: auto         # of training: bf16 or fp16 where the hardware has it, else fp32
  threads: 8              # for each torch job, at most --cores
  batch_images: 64        # for extraction and decoding
  checkpoint_minutes: 10  # between checkpoints; each epoch also ends with one
