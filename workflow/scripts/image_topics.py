from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.image_topics import ImageTopicsStage

run_rule(ImageTopicsStage, snakemake)
