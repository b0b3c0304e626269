from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.retrieval import RetrievalStage

run_rule(RetrievalStage, snakemake)
