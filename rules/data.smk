checkpoint download:
    """Try to fetch a source that is not on this machine."""
    output:
        report="work/downloads/{source}-{key}.json",
    log:
        "logs/download/{source}-{key}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(500),
        runtime=growing(120),
    params:
        job=lambda w: data.download_job(w.source),
    script:
        STAGE


rule index:
    """Unpack a source and check its layout and counts."""
    output:
        manifest="work/data/{source}/manifest.json",
    log:
        "logs/index/{source}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(500),
        runtime=growing(20),
    params:
        job=lambda w: data.index_job(w.source),
    script:
        STAGE


rule tiles:
    """Check a classification set's sizes and hash, and cut it into tiles."""
    input:
        manifest=lambda w: f"work/data/{TILE_SETS[w.dataset].source}/manifest.json",
    output:
        packed="work/mixer/{dataset}/tiles.h5",
    log:
        "logs/tiles/{dataset}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(400, 1500),
        runtime=growing(10),
    params:
        job=lambda w: job("papers.datasets.stages:tiles", dataset=w.dataset, check_hash=settings.data.check_hashes),
    script:
        STAGE


rule problem:
    """Read or generate one segmentation problem."""
    input:
        manifest=lambda w: f"work/data/{PROBLEM_SETS[w.dataset].source}/manifest.json",
    output:
        problem="work/ewt/{dataset}/{number}/problem.h5",
    log:
        "logs/problem/{dataset}-{number}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(600),
        runtime=growing(5),
    params:
        job=lambda w: ewt.problem_job(w.dataset, w.number),
    script:
        STAGE
