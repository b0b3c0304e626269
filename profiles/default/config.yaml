# Snakemake reads this profile by itself. A job that was killed resumes from its checkpoint.
rerun-incomplete: true
