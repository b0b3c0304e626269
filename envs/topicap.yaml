# The whole workflow with Java, for those who prefer conda to `make install`:
#   conda env create --file envs/topicap.yaml
# For a Slurm cluster, change the last line to `--editable ..[slurm]`.
name: topicap
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - openjdk=17
  - pip
  - pip:
      - --constraint ../constraints.txt
      - --editable ..
