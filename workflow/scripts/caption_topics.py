from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.caption_topics import CaptionTopicsStage

run_rule(CaptionTopicsStage, snakemake)
