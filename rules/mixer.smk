rule mixer_describe:
    """One shard's features at one width, or over the grid of gammas."""
    input:
        packed="work/mixer/{dataset}/tiles.h5",
    output:
        shard="work/mixer/{dataset}/{variant}/shard{shard}.h5",
    log:
        "logs/mixer_describe/{dataset}-{variant}-{shard}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(700, 0.5),
        runtime=growing(10),
        gpu=gpus,
    params:
        job=lambda w: mixer.describe_job(w.dataset, w.variant, w.shard),
    script:
        STAGE


rule mixer_fused:
    """Leave-one-out accuracy of fused widths."""
    input:
        shards=lambda w: mixer.fused_shards(w.dataset, w.widths),
    output:
        result="work/mixer/{dataset}/fused{widths}.json",
    log:
        "logs/mixer_fused/{dataset}-{widths}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(300, 4),
        runtime=growing(5),
    params:
        job=lambda w: mixer.evaluate_job("evaluate_fused", w.dataset),
    script:
        STAGE


rule mixer_branches:
    """Leave-one-out accuracy of one width, with either branch and with both."""
    input:
        shards=lambda w: mixer.shards(w.dataset, f"width{w.width}"),
    output:
        result="work/mixer/{dataset}/branches{width}.json",
    log:
        "logs/mixer_branches/{dataset}-{width}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(300, 4),
        runtime=growing(5),
    params:
        job=lambda w: mixer.evaluate_job("evaluate_branches", w.dataset),
    script:
        STAGE


rule mixer_gammas:
    """Leave-one-out accuracy at each pair of gammas."""
    input:
        shards=lambda w: mixer.shards(w.dataset, "grid"),
    output:
        result="work/mixer/{dataset}/grid.json",
    log:
        "logs/mixer_gammas/{dataset}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(300, 3),
        runtime=growing(15),
    params:
        job=lambda w: mixer.evaluate_job("evaluate_grid", w.dataset),
    script:
        STAGE


rule rival_describe:
    """One shard's features by a comparison method."""
    input:
        packed="work/mixer/{dataset}/tiles.h5",
    output:
        shard="work/mixer/{dataset}/{rival}/shard{shard}.h5",
    log:
        "logs/rival_describe/{dataset}-{rival}-{shard}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(700, 0.5),
        runtime=growing(10),
    params:
        job=lambda w: mixer.rival_job(w.rival, w.shard),
    script:
        STAGE


rule rival_score:
    """A comparison method's leave-one-out accuracy."""
    input:
        shards=lambda w: mixer.shards(w.dataset, w.rival),
    output:
        result="work/mixer/{dataset}/{rival}.json",
    log:
        "logs/rival_score/{dataset}-{rival}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(500, 12),
        runtime=growing(30),
    params:
        job=lambda w: mixer.rival_score_job(w.dataset, w.rival),
    script:
        STAGE
