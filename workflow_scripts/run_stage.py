"""Every rule's script. The rule's `job` parameter names the stage's function."""

from texpipe.workflow.job import run_job

run_job(snakemake)
