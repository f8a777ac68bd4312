# Snakemake reads this on every run, and it overrides --profile: keep cores and resources out of it.
# Code changes are noticed through each rule's `job` parameter, so file times of scripts don't count.
rerun-triggers: [mtime, params, input, software-env]
rerun-incomplete: true
# texpipe holds its own lock on the output folder, which a killed run releases.
nolock: true
scheduler: greedy
