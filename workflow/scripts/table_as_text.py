from pathlib import Path

from topicap.pipeline.results.result import write_table_as_text

results_dir = Path(snakemake.config["results_dir"]).expanduser()
write_table_as_text(results_dir, Path(snakemake.input[0]), Path(snakemake.output[0]))
