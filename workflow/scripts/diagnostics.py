from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.diagnostics import DiagnosticsStage

run_rule(DiagnosticsStage, snakemake)
