rule ewt_detect:
    """Each training texture's spectra and boundaries."""
    input:
        problem="work/ewt/{dataset}/{number}/problem.h5",
    output:
        boundaries="work/ewt/{dataset}/{number}/boundaries.h5",
    log:
        "logs/ewt_detect/{dataset}-{number}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(500),
        runtime=growing(5),
    params:
        job=job("papers.ewt.stages.problems:detect", detection=settings.ewt.detection),
    script:
        STAGE


rule ewt_merge:
    """One bank for the problem's textures."""
    input:
        boundaries="work/ewt/{dataset}/{number}/boundaries.h5",
    output:
        bank="work/ewt/{dataset}/{number}/bank.h5",
    log:
        "logs/ewt_merge/{dataset}-{number}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(300),
        runtime=growing(5),
    params:
        job=job("papers.ewt.stages.problems:merge", merging=settings.ewt.merging),
    script:
        STAGE


rule ewt_design:
    """Masks and recipes of the training and validation mosaics."""
    input:
        problem="work/ewt/{dataset}/{number}/problem.h5",
    output:
        mosaics="work/ewt/{dataset}/{number}/mosaics.h5",
    log:
        "logs/ewt_design/{dataset}-{number}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(1000),
        runtime=growing(10),
    params:
        job=lambda w: ewt.mosaics_job(w.dataset, w.number),
    script:
        STAGE


rule ewt_cache:
    """Curvelet features of the training mosaics, kept until their networks have predicted."""
    input:
        problem="work/ewt/{dataset}/{number}/problem.h5",
        bank="work/ewt/{dataset}/{number}/bank.h5",
        mosaics="work/ewt/{dataset}/{number}/mosaics.h5",
    output:
        cache="work/ewt/{dataset}/{number}/features-{kind}.json",
    log:
        "logs/ewt_cache/{dataset}-{number}-{kind}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(ewt.memory_mb),
        runtime=growing(20),
        cache_mb=round(1000 * ewt.budget.cache_gb),
        gpu=gpus,
    params:
        job=lambda w: ewt.features_job(w.dataset, w.kind),
    script:
        STAGE


rule ewt_train:
    """Train one network, resuming from its checkpoint if there is one."""
    input:
        unpack(curvelet_inputs),
        problem="work/ewt/{dataset}/{number}/problem.h5",
        mosaics="work/ewt/{dataset}/{number}/mosaics.h5",
    output:
        network="work/ewt/{dataset}/{number}/{method}/network.h5",
    log:
        "logs/ewt_train/{dataset}-{number}-{method}.log",
    priority: 1
    conda:
        ENVIRONMENT
    threads: ewt.training_threads
    resources:
        mem_mb=growing(ewt.memory_mb),
        runtime=growing(ewt.training_minutes),
        gpu=gpus,
    params:
        job=lambda w: ewt.train_job(w.dataset, w.method),
    script:
        STAGE


rule ewt_predict:
    """Label the test image with each network, and time it."""
    input:
        problem="work/ewt/{dataset}/{number}/problem.h5",
        bank="work/ewt/{dataset}/{number}/bank.h5",
        networks=lambda w: ewt.networks(w.dataset, w.number),
    output:
        predictions="work/ewt/{dataset}/{number}/predictions.h5",
    log:
        "logs/ewt_predict/{dataset}-{number}.log",
    priority: 2
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(1500, 3),
        runtime=growing(10),
        gpu=gpus,
    params:
        job=lambda w: ewt.predict_job(w.dataset, w.number),
    script:
        STAGE


rule ewt_baselines:
    """Label the test image with the stand-ins for Table 3's rivals, and with texpipe's own segmenter."""
    input:
        problem="work/ewt/{dataset}/{number}/problem.h5",
    output:
        predictions="work/ewt/{dataset}/{number}/baselines.h5",
    log:
        "logs/ewt_baselines/{dataset}-{number}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(2500, 10),
        runtime=growing(10),
    params:
        job=lambda w: ewt.baselines_job(w.dataset),
    script:
        STAGE


rule ewt_score:
    """Refine the label maps, and score them before and after."""
    input:
        problem="work/ewt/{dataset}/{number}/problem.h5",
        predictions=lambda w: ewt.predictions(w.dataset, w.number),
    output:
        refined="work/ewt/{dataset}/{number}/refined.h5",
        scores="work/ewt/{dataset}/{number}/scores.json",
    log:
        "logs/ewt_score/{dataset}-{number}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(500),
        runtime=growing(5),
    params:
        job=lambda w: job(
            "papers.ewt.stages.problems:refine_and_score",
            dataset=w.dataset,
            number=w.number,
            share=settings.ewt.refinement,
        ),
    script:
        STAGE


rule ewt_submission:
    """One method's results as the Prague benchmark's site takes them."""
    input:
        manifest="work/data/{dataset}/manifest.json",
        refined=lambda w: ewt.refined(w.dataset, w.method),
    output:
        archive="submissions/{dataset}/{method}.zip",
    log:
        "logs/ewt_submission/{dataset}-{method}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(400),
        runtime=growing(5),
    params:
        job=lambda w: job("papers.ewt.stages.problems:prague_submission", method=w.method),
    script:
        STAGE
