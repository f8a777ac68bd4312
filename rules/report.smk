rule table:
    """A table as CSV, Markdown and LaTeX."""
    input:
        results=lambda w: plan_of(w.name).results(w.name),
    output:
        csv="tables/{name}.csv",
        markdown="tables/{name}.md",
        latex="tables/{name}.tex",
        section="work/sections/tables/{name}.json",
    log:
        "logs/table/{name}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(400),
        runtime=growing(5),
    params:
        job=lambda w: plan_of(w.name).product_job(w.name),
    script:
        STAGE


rule mixer_figure:
    """One of the Mixer paper's figures."""
    input:
        results=lambda w: mixer.results(f"mixer_figure{w.number}"),
    output:
        picture=report("figures/mixer_figure{number}.png", caption="captions/mixer_figure.rst", category="Mixer"),
        section="work/sections/figures/mixer_figure{number}.json",
    log:
        "logs/mixer_figure/{number}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(500),
        runtime=growing(5),
    params:
        job=lambda w: mixer.product_job(f"mixer_figure{w.number}"),
    script:
        STAGE


rule ewt_figures:
    """One data set's spectra, training curves, segmentations and worst cases."""
    input:
        boundaries="work/ewt/{dataset}/1/boundaries.h5",
        bank="work/ewt/{dataset}/1/bank.h5",
        mosaics="work/ewt/{dataset}/1/mosaics.h5",
        networks=lambda w: ewt.networks(w.dataset, 1),
        problems=lambda w: ewt.files("problem.h5", [w.dataset]),
        predictions=lambda w: ewt.files("predictions.h5", [w.dataset]),
        refined=lambda w: ewt.files("refined.h5", [w.dataset]),
        scores=lambda w: ewt.files("scores.json", [w.dataset]),
    output:
        pictures=[
            report(f"figures/ewt_{{dataset}}-{view}.png", caption="captions/ewt_figures.rst", category="EWT-FCNT")
            for view in ewt_plan.VIEWS
        ],
        sections=expand("work/sections/figures/ewt_{{dataset}}-{view}.json", view=ewt_plan.VIEWS),
    log:
        "logs/ewt_figures/{dataset}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(1000),
        runtime=growing(10),
    params:
        job=lambda w: job("papers.ewt.stages.drawing:draw", dataset=w.dataset),
    script:
        STAGE


rule page:
    """The self-contained report, of both papers or of one."""
    input:
        sections=lambda w: report_sections(w.page),
    output:
        page="{page,(mixer_|ewt_)?report}.html",
        summary="work/{page}.txt",
    log:
        "logs/page/{page}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=growing(500),
        runtime=growing(5),
    params:
        job=lambda w: job("papers.products:report", title=f"Reproducing {PAGES[w.page][0]}"),
    script:
        STAGE
