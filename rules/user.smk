# The workflow of the jobs on people's own images. The command checks their files and plans their steps, and each
# kind of step is a rule here: describe, fit, evaluate, gather, train, label, judge, learn, examine and summarise.

from pathlib import Path

from texpipe.workflow.launcher import watch_launcher
from texpipe.workflow.params import gpu_request
from texpipe.workflow.user_jobs import StepPlan

plan = StepPlan()
gpus = gpu_request(workflow, plan.device)


onstart:
    watch_launcher()


rule all:
    input:
        plan.results(),


for kind in plan.kinds():

    rule:
        name:
            kind
        input:
            after=lambda w: plan.after(w.step),
        output:
            done=f"steps/{{step,{kind}-[0-9a-f]+}}/done.json",
        log:
            "logs/{step}.log",
        conda:
            str(Path(workflow.basedir).parent / "envs" / "texpipe.yaml")
        threads: lambda w: plan.threads(w.step, workflow.cores)
        resources:
            mem_mb=lambda w, attempt: round(plan.needs(w.step).megabytes * 2 ** (attempt - 1)),
            runtime=lambda w, attempt: round(plan.needs(w.step).minutes * 2 ** (attempt - 1)),
            gpu=lambda w: gpus(w) if plan.needs(w.step).can_use_gpu else 0,
        params:
            job=lambda w: plan.job(w.step),
        script:
            str(Path(workflow.basedir).parent / "workflow_scripts" / "run_stage.py")
