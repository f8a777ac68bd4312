from snakemake.utils import min_version

min_version("9.27")


include: "rules/common.smk"


workdir: settings.output


include: "rules/data.smk"
include: "rules/mixer.smk"
include: "rules/ewt.smk"
include: "rules/report.smk"


# Both papers: every table and figure, and the report.
rule all:
    default_target: True
    input:
        "report.html",
        lambda wildcards: ewt.submissions(),


rule mixer:
    """The Mixer paper alone."""
    input:
        "mixer_report.html",


rule ewt:
    """The EWT-FCNT paper alone."""
    input:
        "ewt_report.html",
        lambda wildcards: ewt.submissions(),


include: "rules/targets.smk"
