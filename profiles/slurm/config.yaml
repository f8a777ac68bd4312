# A Slurm cluster, through Snakemake's executor plugin: pip install "texpipe[slurm]".
# Copy this folder to add your slurm_account and slurm_partition. With `--set device=cuda`, the rules
# that can use a GPU ask for one.
executor: slurm
jobs: 100
cores: 16  # The most that one submission asks for. It must fit on a node.
resources:
  gpu: 100  # GPUs in use at once.
retries: 2  # Memory and run time double each time.
latency-wait: 30
slurm-status-command: squeue  # Unlike sacct, it needs no accounting database.
slurm-init-seconds-before-status-checks: 5
seconds-between-status-checks: 5
default-resources:
  mem_mb: 1000
  runtime: 10
# Jobs of a few seconds share a submission.
groups:
  mixer_fused: mixer_scores
  mixer_branches: mixer_scores
  rival_score: mixer_scores
  problem: ewt_preparation
  ewt_detect: ewt_preparation
  ewt_merge: ewt_preparation
  ewt_design: ewt_preparation
  ewt_score: ewt_scores
  ewt_submission: submissions
  table: tables
  mixer_figure: figures
group-components:
  mixer_scores: 16
  ewt_preparation: 4
  ewt_scores: 16
  submissions: 16
  tables: 16
  figures: 4
