# snakemake --workflow-profile profiles/slurm results/table2.csv
# Sized for COCO at the papers' settings. Each rule asks for its own GPUs and threads (compute.gpus,
# compute.threads); leave `tasks` unset, as a job starts its own workers.
executor: slurm
jobs: 32
retries: 10  # a job that was cancelled, pre-empted or out of time resumes from its checkpoint
slurm-requeue: true  # lets Slurm restart a pre-empted job by itself, which uses up no retry
keep-going: true
rerun-incomplete: true
latency-wait: 60

default-resources:
  mem_mb: 8000
  runtime: 120  # minutes
  # slurm_account: ...
  # slurm_partition: ...

set-resources:
  features: {mem_mb: 16000, runtime: 480}
  regions: {mem_mb: 12000, runtime: 480}
  imported: {runtime: 360}
  caption_topics: {runtime: 240}
  sae: {mem_mb: 16000, runtime: 1440}
  retrieval: {mem_mb: 16000, runtime: 480}
  captioner: {mem_mb: 48000, runtime: 1440}  # the page cache counts, and should hold the features
  captions: {mem_mb: 16000}
  validation: {mem_mb: 16000}
  submission: {mem_mb: 16000, runtime: 1440}
