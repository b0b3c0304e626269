from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.vocabulary import VocabularyStage

run_rule(VocabularyStage, snakemake)
