# COCO at the papers' settings. This file holds every key; another config file overrides it key by key.

dataset:
  path: data/coco         # the dataset's folder (docs/datasets.md); null: the generated scenes below
  download: true          # download the missing parts of COCO (20 GB in all). This applies only to the path data/coco
  mirror: null            # the URL of a folder with all four archives, or {train2014.zip: URL, ...} for some of them
  checksums: null         # {train2014.zip: "md5:...", ...} for archives that are not the official files
  splits: null            # Karpathy's JSON or a folder of split lists, if they are not in the dataset's folder
  image_column: null      # the column of your table that names the images; outer.inner if it is nested; null: the only candidate
  caption_column: null    # the column of captions, or a list of such columns; null: the only candidate
  group_column: null      # images with the same value in this column, such as a product or a patient, stay in one split
  context_columns: null   # a list of columns with known facts, such as [name, category], for the pretrained model's prompt
  near_copies: true       # keep resized and re-encoded copies of a picture in one split; false: only exact copies
  keep_in_training: null  # a list of model folders. The pictures that they were trained on are put in the training split
  encoding: null          # the encoding of caption files that are not in UTF-8, such as cp1252; null: detect it
  seed: 0                 # the seed of the random split, of subsets and of generated scenes
  val_share: 0.05         # the fraction of images used for validation, if the dataset has no split of its own
  test_share: 0.05        # the fraction used for test
  limit: null             # for a quick trial, the maximum number of images in each split: {train: 200, val: 50, test: 50}
  skip_bad_images: false  # true: leave out missing and unreadable images, and count them in the table
  scenes: {train: 600, val: 100, test: 100}  # the number of scenes to generate when `path` is null

rows:  # the rows of results/table2.csv: <model>-xe, <model>-scst, or just <model> if it has no `scst`; see `models`
  [topic-xe, t-oe-vgg-xe, t-oe-resnet-xe, t-oe-att-xe,
   updown-xe, updown-low-rate-xe, updown-clta-sae-xe, aoanet-xe, aoanet-clta-sae-xe,
   updown-scst, updown-clta-sae-scst, aoanet-scst, aoanet-clta-sae-scst]
seeds: [1]            # each row is trained once for each seed, and the table shows the mean
work_dir: work        # the cache of every stage's results
results_dir: results  # the tables and models of the config that ran last

text:
  min_count: 6           # a word that occurs less often in the training split becomes the unknown token
  captions_per_image: 5  # if an image has more captions, this many are sampled in each epoch
  train_words: 16        # training captions are truncated to this many words; null: they are read whole
  decode_words: 20       # the maximum length of a generated caption; null: from the data. Validation uses it, so a change retrains

# Named ways to turn an image into features. A recipe picks one. Entries with equal settings share one extraction.
features:
  regions:
    backbone: detectron2:visual-genome # the papers' detector; or detectron2:coco-r101-c4, imported, or any backbone listed under `resnet`
    weights: pretrained                # or untrained, or a local file (for huggingface, a folder)
    min_regions: 36                    # the detector keeps the regions that it is confident of, but at least this many
    max_regions: 36                    # and at most this many. Anderson's adaptive features use 10 and 100
    proposals: 300                     # the number of region proposals that the detector scores
    short_side: null                   # images are resized to this shorter side; null: the detector's own, 600 or 800
    check_weights: true                # stop if the detector finds almost no objects in the first images
    allow_seen_images: false           # true: allow a split of COCO whose test images the detector was trained on
    files: null                        # for `imported`: the file or folder of features (docs/features.md)
    ids: auto                          # how imported files identify an image: name (COCO's id or the file name), imgid (Karpathy's), or auto
  resnet:                              # the guided paper's two backbones
    backbone: torchvision:resnet152    # a ResNet or VGG of torchvision, huggingface:<name on the hub>, builtin:histograms, or module:Class
    image_size: 224                    # the side of the backbone's square input, in pixels
    crop: true                         # true: the backbone's own centre crop; false: the whole picture
    grid: 7                            # the feature map is pooled to grid × grid regions
  vgg: {backbone: "torchvision:vgg19"}
  pretrained:                          # the model of the `pretrained` rows: its name on the hub, or its folder
    backbone: pretrained:HuggingFaceTB/SmolVLM-256M-Instruct

# How a kind of captioner is built, trained and decoded.
recipes:
  updown:
    features: regions
    model:
      decoder: updown       # or aoanet, guided, transformer, or your own module:Class (docs/extending.md)
      attention: additive   # or multi-head, clta, multi-head-clta; mean, a control; module:Class; for guided also none
      width: 1000           # the hidden size of the LSTMs, and the size of the projected regions
      word_width: 1000      # the size of the word embeddings
      attention_width: 512  # the hidden size of additive attention
      dropout: 0.5
    xe:                     # cross-entropy training, with Adam
      epochs: 30            # if you raise it, training continues from the shorter run
      patience: null        # stop after this many epochs with no better validation score
      choose_by: cider      # that score, which also picks the epoch to keep: cider, or loss, which is steadier on few images
      similar_captions: false  # true: if captions repeat, the model may reuse training captions (docs/own-photos.md)
      batch_images: 10      # images in a batch, each with its `captions_per_image` captions
      learning_rate: 5.0e-4
      decay: 0.8            # the learning rate is multiplied by `decay` every `decay_every` epochs
      decay_every: 3
      warmup_steps: 0       # the learning rate rises linearly from 0 over this many steps
      weight_decay: 0.0     # as in AdamW
      clip_value: 0.1       # each gradient entry is clipped to ± this; null: no clipping
      label_smoothing: 0.0
      sampling_step: 0.05   # scheduled sampling: the probability of feeding the model its own word rises by this much
      sampling_every: 5     # once in this many epochs, up to 0.25
      losses: {}            # your own loss terms with their weights, such as {"mine:Entropy": 0.1} (docs/extending.md)
    scst:                   # self-critical training, from the best cross-entropy epoch
      epochs: 20
      patience: null
      batch_images: 10
      learning_rate: 5.0e-5
      halve_after: null     # halve the learning rate after this many epochs with no better validation CIDEr
      clip_value: 0.1
      samples: 5            # the number of captions sampled for each image
      baseline: greedy      # what is subtracted from a reward: the greedy caption's reward, or the `mean` of the other samples'
      keep_priors: false    # true: the KL and auto-encoder terms stay in the loss
      reward: null          # metrics with their weights, also your own (docs/extending.md); null: {cider: 1.0}
    beam: 5                 # the beam size on the test split; validation is always greedy
    search:                 # (docs/decoding.md)
      length_penalty: 0.0   # beams are ranked by log-probability / length ** length_penalty
      no_repeat_ngram: null # forbid a caption to repeat an n-gram of this length
      groups: 1             # above 1, diverse beam search with this many groups
      diversity: 0.5        # its penalty on a word that an earlier group chose at the same step
      top_k: null           # use top-k sampling instead of beam search
      top_p: null           # use nucleus sampling instead of beam search
      temperature: 1.0
      seed: 0
    start_from: null        # initialise the weights from this row or model folder (docs/experiments.md)
    priors: {}              # overrides of the top-level `priors`, for this recipe alone
    guidance: {}            # overrides of the top-level `guidance`, for this recipe alone
    train_share: 1.0        # the fraction of the training images to use
    kl_weight: 0.1          # γ, the weight of the KL term that pulls CLTA's topics towards LDA's
    sae:                    # the sentence auto-encoder, whose decoder adds a second loss to the captioner's
      kind: none            # or vanilla, denoising
      state: last           # the captioner's hidden state that is fed to that decoder: last or first
      frozen: false         # true: that decoder is not trained further
      lambda_start: 0.7     # the loss is λ × the captioner's loss + (1 - λ) × the auto-encoder's. This is λ at the start
      lambda_growth: 1.1    # λ is multiplied by this factor
      lambda_every: 5       # once in this many epochs,
      lambda_most: 0.9      # up to this maximum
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
    scst: {epochs: 15, batch_images: 10, learning_rate: 2.0e-5, halve_after: 3}
    beam: 2
  guided:
    features: resnet
    model:
      decoder: guided
      attention: additive
      order_embeddings: true  # false: guided by the classifier's output and the pooled feature
      one_topic: false        # true: train each caption with its one main topic, and decode with the image's likeliest topic
      width: 512
      word_width: 256
      attention_width: 512
      mlp_width: 1024
      mu: 0.5                 # the initial value of μ, the learned weight of spatial attention
      dropout: 0.0
    xe:
      epochs: 10
      batch_images: 26        # 130 captions, for the paper's 128
      learning_rate: 1.0e-3
      decay: 1.0
      decay_every: 1
      clip_value: null
      label_smoothing: 0.0
      sampling_step: 0.0
      sampling_every: 1
    scst: {epochs: 15, batch_images: 10, learning_rate: 5.0e-5}  # not in the paper
    beam: 1
  transformer:
    features: regions
    model:
      decoder: transformer
      attention: multi-head     # the cross-attention; or multi-head-clta
      width: 512
      word_width: 512
      heads: 8
      encoder_layers: 6
      decoder_layers: 6
      feed_forward_width: 2048
      dropout: 0.1
      region_dropout: 0.5       # dropout on the image's features
    xe:
      epochs: 15
      batch_images: 10
      learning_rate: 3.0e-4
      warmup_steps: 20000
      decay: 0.8
      decay_every: 2
      clip_value: 0.1
      label_smoothing: 0.0
      sampling_step: 0.0        # above 0, training runs word by word, which is slower
      sampling_every: 1
    scst: {epochs: 15, batch_images: 10, learning_rate: 1.0e-5, baseline: mean}
    beam: 3
  pretrained:                   # a vision-language model, tuned with LoRA (docs/own-photos.md)
    features: pretrained
    model:
      decoder: pretrained
      attention: none
      prompt: Give a brief caption.
      rank: 8                   # the rank of the LoRA adapters
      layers: qvo               # the layers that get them: the attention's query, value and output, or `all` linear ones
      adapt_prompt: true        # false: they act only on the caption's tokens, which trains several times faster
    xe: &tuning                 # photos.yaml has the settings for a small dataset
      {epochs: 2, batch_images: 8, learning_rate: 1.0e-3, decay: 0.3, decay_every: 1, weight_decay: 0.01,
       clip_value: null, label_smoothing: 0.0, sampling_step: 0.0, sampling_every: 1}
    beam: 1
  nearest:                      # a retrieval baseline: the consensus caption of the most similar training images
    features: regions
    model: {decoder: nearest, attention: none, neighbours: 10}
    xe: {<<: *tuning, epochs: 0}
    beam: 1

# The models that `rows` and `papers` can name. Each has some overrides on one base: a `recipe`, another model
# (`like`), a sweep's best trial (`winner_of: <sweep>`), or an `ensemble: [rows]`.
models:
  updown:
    recipe: updown
    overrides: {}  # any keys of a recipe
    paper: prior   # the value of the table's `paper` column
    published_cider: {xe: 113.3, scst: 120.8}  # as that paper prints it; shown only with its data and settings
  updown-low-rate:  # the baseline at CLTA's learning rate, which could otherwise explain the gain
    like: updown
    overrides: {xe: {learning_rate: 2.0e-4}}
  updown-clta:
    like: updown-low-rate
    overrides:
      model:
        attention: clta
        topics: 128       # the number of topics in CLTA and in its LDA prior
        normalize: false  # true: scale the weights of equation 4 to sum to one
    published_cider: {xe: 115.0}
  updown-clta-sae:
    like: updown-clta
    overrides: {sae: {kind: denoising}}
    published_cider: {xe: 116.2, scst: 127.4}
  aoanet: {recipe: aoanet, paper: prior, published_cider: {xe: 118.4, scst: 128.9}}
  aoanet-clta: {like: aoanet, overrides: {model: {attention: multi-head-clta}}, published_cider: {xe: 119.1}}
  aoanet-clta-sae:
    like: aoanet-clta
    overrides: {sae: {kind: denoising}}
    published_cider: {xe: 119.9, scst: 130.1}

  updown-clta256: {like: updown-clta, overrides: {model: {topics: 256}}, published_cider: {xe: 115.2}}
  updown-clta512: {like: updown-clta, overrides: {model: {topics: 512}}, published_cider: {xe: 115.3}}
  updown-clta512-sae: {like: updown-clta512, overrides: {sae: {kind: denoising}}, published_cider: {xe: 115.9}}
  updown-clta-sae-first: {like: updown-clta-sae, overrides: {sae: {state: first}}, published_cider: {xe: 116.1}}
  updown-clta-vanilla: {like: updown-clta, overrides: {sae: {kind: vanilla}}, published_cider: {xe: 115.3}}
  updown-clta-vanilla-first: {like: updown-clta-vanilla, overrides: {sae: {state: first}}, published_cider: {xe: 115.8}}

  t-oe-att: {recipe: guided, paper: guided, published_cider: {xe: 115.9}}
  t-oe-resnet: {like: t-oe-att, overrides: {model: {attention: none}}, published_cider: {xe: 114.4}}
  t-oe-vgg: {like: t-oe-resnet, overrides: {features: vgg}, published_cider: {xe: 112.7}}
  topic: {like: t-oe-resnet, overrides: {model: {order_embeddings: false}}, published_cider: {xe: 80.2}}
  att: {like: t-oe-att, overrides: {model: {order_embeddings: false, mu: 0.3}}}

  transformer: {recipe: transformer}
  transformer-clta: {like: transformer, overrides: {model: {attention: multi-head-clta}}}
  transformer-clta-sae: {like: transformer-clta, overrides: {sae: {kind: denoising}}}

  pretrained: {recipe: pretrained}
  pretrained-zero: {like: pretrained, overrides: {xe: {epochs: 0}}}  # the published model, not tuned
  nearest: {recipe: nearest}

# Hyperparameter searches, for results/sweeps.csv and for `winner_of` (docs/experiments.md). For example:
#   rate:
#     row: updown-xe
#     settings:                   # any keys of a recipe, each with a list or a range
#       model.dropout: [0.3, 0.5]
#       xe.learning_rate: {low: 1.0e-4, high: 1.0e-3, log: true, integer: false}
#     trials: 8                   # the number of random trials; null: every combination of the lists
#     seed: 0                     # the seed with which the trials are drawn
#     seeds: [1]                  # the seeds with which each trial is trained; null: the first of `seeds`
#     overrides: {train_share: 0.25}  # for the trials alone, not for the winner
sweeps: {}

# The pairs [baseline, method] that results/comparisons.csv compares. A pair is skipped unless `rows` has both.
comparisons:
  - [topic-xe, t-oe-resnet-xe]
  - [t-oe-vgg-xe, t-oe-resnet-xe]
  - [t-oe-resnet-xe, t-oe-att-xe]
  - [updown-xe, updown-clta-sae-xe]
  - [updown-low-rate-xe, updown-clta-sae-xe]
  - [aoanet-xe, aoanet-clta-sae-xe]
  - [updown-scst, updown-clta-sae-scst]
  - [aoanet-scst, aoanet-clta-sae-scst]
  - [transformer-xe, transformer-clta-sae-xe]

# The LDA and the sentence auto-encoder, which the prior-knowledge paper trains on captions alone.
priors:
  seed: 1
  extra_captions: null  # a text file of more captions to learn from, one a line; they need no images
  from_subset: false    # true: a row with train_share below 1 learns its priors from only that fraction of the captions
  lda:
    words: 10000        # LDA's vocabulary: this many of the commonest words, without stop words
    passes: 2           # the number of passes over the documents
    iterations: 50      # the maximum number of inference iterations for each document
  sae:
    width: 1024         # the size of the GRUs and of the word embeddings
    epochs: 20
    epoch_captions: null  # an epoch is a random sample of this many captions; null: all
    batch_captions: 128
    learning_rate: 2.0e-3
    decay: 1.0          # the learning rate is multiplied by this after each epoch
    teacher_forcing: 0.5  # the probability that the decoder reads the true word, not its own
    reverse: true       # the encoder reads a caption from its last word to its first
    tied: true          # one matrix is both GRUs' word embeddings and the output layer
    init: independent   # mirrored: the decoder starts as the encoder's inverse. Lower the learning rate (docs/prior-knowledge.md)
  word_drop: 0.5        # the probability that a word of the denoising auto-encoder's input is masked

# The LDA, the topic classifier and the order embeddings, which the guided-attention paper trains before its decoder.
guidance:
  seed: 1
  topics: 80
  lda: {words: 5000, passes: 3, iterations: 100}
  classifier:
    label_threshold: 0.1          # a topic with at least this probability is one of the image's labels
    widths: [1024, 512, 256, 256]  # the sizes of the four hidden layers
    dropout: 0.2
    epochs: 40
    batch_images: 32
    learning_rate: 0.1            # the optimiser is SGD
    momentum: 0.9
    decay: 0.2                    # the learning rate is multiplied by `decay` when validation has not improved for `patience` epochs
    patience: 4
  retrieval:                      # the order embeddings of images, topics and captions
    width: 1024                   # the size of the order embeddings and of the GRU
    word_width: 300
    absolute: false               # true: take absolute values before normalising
    rectify: false                # true: set negative values to 0 after normalising
    topic_weight: 1.0             # the weight of the two loss terms that involve topics
    margin: 0.05
    epochs: 15
    batch_captions: 128
    learning_rate: 1.0e-3         # the optimiser is Adam
    decay: 0.2
    patience: 2

# The models in each paper's own tables and figures (docs/results.md).
papers:
  prior:
    table2:  # pairs of [baseline, method]
      [[updown, updown-clta-sae], [updown-low-rate, updown-clta-sae], [aoanet, aoanet-clta-sae]]
    table3: [updown, updown-clta, updown-clta-sae, aoanet, aoanet-clta, aoanet-clta-sae]
    table3_shares: [0.5, 0.75, 1.0]
    table4a: [updown, updown-clta, updown-clta256, updown-clta512]
    table4b:
      [updown, updown-clta-vanilla-first, updown-clta-vanilla, updown-clta-sae-first, updown-clta-sae,
       updown-clta512-sae]
    figure2: updown-clta
    figure5: [updown, updown-clta, updown-clta-sae, aoanet, aoanet-clta, aoanet-clta-sae]
  guided:
    table1: [t-oe-att]
    table2: [topic, t-oe-vgg, t-oe-resnet, t-oe-att]
    encoder: t-oe-att  # Tables 3 and 4 and Figure 4 show this model's classifier and order embeddings
    figure1: [att, t-oe-att]
    figure3: [t-oe-resnet, att, t-oe-att]  # failures: the test images on which the last model has its lowest CIDEr
    figure5: [att, t-oe-att]
    figure6: t-oe-att
  figure_images: 4     # how many test images a figure shows, unless you choose them in `images`
  images: {}           # a figure's images, by file name or id, as in {guided/figure1: [391895, beach.jpg]}

evaluation:
  metrics: [bleu, meteor, rouge_l, cider, spice]  # also siglip_score, or your own as module:Class
  corenlp: null  # a folder with SPICE's CoreNLP jars, or another address of their archive; null: download from Stanford

# The image folders that results/submission/<row>.zip captions; null: the folder of that name in dataset.path.
submission: {val2014: null, test2014: null}

# Hardware and scheduling. Changing these reruns nothing.
compute:
  device: auto            # or cpu, cuda, mps. auto uses CUDA if there is a GPU, and otherwise the CPU; on COCO it stops instead
  precision: auto         # bf16 or fp16 where the hardware has it, else fp32 (int8 for a pretrained vision encoder). A GPU extracts and decodes in fp32
  threads: 8              # the threads of each torch job, at most --cores. On a GPU a job takes fewer, to leave some free
  batch_images: 64        # the batch size of extraction and decoding
  checkpoint_minutes: 10  # the time between checkpoints; each epoch also ends with one
  gpus: 1                 # the GPUs that train one captioner or auto-encoder; with device cpu, the number of processes
  jobs_per_gpu: auto      # how many training and decoding jobs share a GPU; auto: up to 3, as its memory and --cores allow
  shards: 16              # the detector's work is divided into this many jobs
  detector_env: auto      # which build of detectron2 conda installs: cpu, cuda or auto; or the path of a Python that has it
  local_copy: null        # a folder, such as $TMPDIR, to which a captioner's job first copies the features
  preflight: true         # check downloads, conda and disk space before the first job
