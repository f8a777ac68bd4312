"""What the Snakemake rules call: config models, job parameters, stages and the launcher."""
