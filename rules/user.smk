rule describe:
    """One shard's features."""
    input:
        shard="work/inputs/shard{shard}.json",
    output:
        features="work/features/shard{shard}.h5",
    log:
        "logs/describe/{shard}.log",
    conda:
        ENVIRONMENT
    threads: lambda w: user.threads(workflow.cores)
    resources:
        mem_mb=lambda w, attempt: user.scaled("largest", 8, 1300, attempt),
        runtime=lambda w, attempt: user.scaled("total", 0.01, 10, attempt),
        gpu=gpus,
    params:
        job=user.descriptor_job("describe_shard"),
    script:
        STAGE


rule gather:
    """All features in one file."""
    input:
        examples="work/inputs/examples.json",
        shards=lambda w: user.shards("work/features/shard{shard}.h5"),
    output:
        features="results/features.h5",
    log:
        "logs/gather.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(400, 3),
        runtime=growing(10),
    params:
        job=user.descriptor_job("gather"),
    script:
        STAGE


rule export:
    """The features as CSV."""
    input:
        features="results/features.h5",
    output:
        sheet="results/features.csv",
    log:
        "logs/export.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(400, 2),
        runtime=growing(5, 0.02),
    params:
        job=job("workflow.stages.classify:export"),
    script:
        STAGE


rule evaluate:
    """Nested cross-validation."""
    input:
        examples="work/inputs/examples.json",
        features="results/features.h5",
    output:
        held_out="work/held_out.h5",
        predictions="results/predictions.csv",
        scores="results/metrics.json",
    log:
        "logs/evaluate.log",
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        mem_mb=growing(900, 3),
        runtime=growing(10, 0.05),
    params:
        job=job("workflow.stages.classify:evaluate"),
    script:
        STAGE


rule fit:
    """The classifier, fitted on all the images."""
    input:
        examples="work/inputs/examples.json",
        features="results/features.h5",
    output:
        model="results/classifier.h5",
    log:
        "logs/fit.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(900, 3),
        runtime=growing(5, 0.01),
    params:
        job=user.descriptor_job("fit"),
    script:
        STAGE


rule classify_report:
    """Scores, confusions, a map and the mistakes."""
    input:
        examples="work/inputs/examples.json",
        features="results/features.h5",
        held_out="work/held_out.h5",
        scores="results/metrics.json",
    output:
        page="results/classification.html",
    log:
        "logs/classify_report.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(900, 2),
        runtime=growing(10),
    params:
        job=job("workflow.stages.classify:report"),
    script:
        STAGE


rule train:
    """The segmenter, resuming from its checkpoint if there is one."""
    input:
        examples="work/inputs/examples.json",
    output:
        model="results/segmenter.h5",
    log:
        "logs/train.log",
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        mem_mb=lambda w, attempt: user.scaled("examples", 8, 1600, attempt),
        runtime=growing(60),
        gpu=gpus,
    params:
        job=user.train_job(),
    script:
        STAGE


rule label:
    """One shard's label maps and overlays."""
    input:
        model="results/segmenter.h5",
        shard="work/inputs/shard{shard}.json",
    output:
        results="work/labels/shard{shard}.json",
    log:
        "logs/label/{shard}.log",
    conda:
        ENVIRONMENT
    threads: lambda w: user.threads(workflow.cores)
    resources:
        mem_mb=lambda w, attempt: user.scaled("largest", 8, 1500, attempt),
        runtime=lambda w, attempt: user.scaled("total", 0.005, 10, attempt),
        gpu=gpus,
    params:
        job=job("workflow.stages.segment:label", probabilities=settings.segment.probabilities, device=settings.device),
    script:
        STAGE


rule segment_report:
    """Areas, scores and the report."""
    input:
        model="results/segmenter.h5",
        results=lambda w: user.shards("work/labels/shard{shard}.json"),
    output:
        page="results/segmentation.html",
    log:
        "logs/segment_report.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(400, 3),
        runtime=growing(10),
    params:
        job=job("workflow.stages.segment:summarise", pixel_size=settings.segment.pixel_size, unit=settings.segment.unit),
    script:
        STAGE


rule classify:
    input:
        "results/classifier.h5",
        "results/classification.html",


rule features:
    input:
        "results/features.csv",


rule segment:
    input:
        "results/segmentation.html",
