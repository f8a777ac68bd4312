from pathlib import Path

from texpipe.papers.datasets.registry import PROBLEM_SETS, TILE_SETS
from texpipe.papers.ewt.methods import split_method
from texpipe.descriptors import RIVALS
from texpipe.workflow import ewt_plan, mixer_plan
from texpipe.workflow.availability import Availability
from texpipe.workflow.params import gpu_request, growing, job
from texpipe.workflow.reproduction import Session

session = Session(config, Path(workflow.workdir_init))
settings = session.config
gpus = gpu_request(workflow, settings.device)

STAGE = str(Path(workflow.basedir, "workflow_scripts", "run_stage.py"))
ENVIRONMENT = str(Path(workflow.basedir, "envs", "texpipe.yaml"))


def attempt_download(**wildcards):
    return checkpoints.download.get(**wildcards).output.report


data = Availability(settings.data, attempt_download)
mixer = mixer_plan.MixerPlan(settings, data)
ewt = ewt_plan.EwtPlan(settings, data)

PAGES = {
    "report": ("Mixer and EWT-FCNT", [mixer, ewt]),
    "mixer_report": ("Mixer", [mixer]),
    "ewt_report": ("EWT-FCNT", [ewt]),
}


def plan_of(product):
    return mixer if product.startswith("mixer") else ewt


def curvelet_inputs(wildcards):
    if (kind := split_method(wildcards.method)[0]) == "pixels":
        return {}
    folder = f"work/ewt/{wildcards.dataset}/{wildcards.number}"
    # Not ancient(): while such an input is due to be remade, Snakemake ignores changes to this job's own params.
    return {"bank": f"{folder}/bank.h5", "cache": f"{folder}/features-{kind}.json"}


def dataset_results(name):
    tiles = mixer.all_results(name) if name in TILE_SETS else []
    return tiles + (ewt.all_results(name) if name in PROBLEM_SETS else [])


def report_sections(page):
    return [f"work/sections/{name}.json" for plan in PAGES[page][1] for name in plan.sections()]


wildcard_constraints:
    dataset=r"\w+",
    source=r"\w+",
    method=r"\w+",
    number=r"\d+",
    variant=r"grid|width\d+",
    rival="|".join(RIVALS),


onstart:
    session.start()


onsuccess:
    session.summarise()


onerror:
    session.keep_records()
