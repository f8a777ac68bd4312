"""Running the steps of a job on people's own images through Snakemake."""

import json
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from texpipe.io.store import read_json, write_json
from texpipe.jobs.steps import DONE, Executor, Needs, Step, run_step
from texpipe.workflow.launcher import run_workflow

_PLAN = "plan.json"


def through_snakemake(options: Sequence[str], device: str) -> Executor:
    def execute(work: Path, steps: Sequence[Step]) -> bool:
        for name in ("calls", "provenance"):
            shutil.rmtree(work / name, ignore_errors=True)
        for step in steps:  # Apart from the plan, which every job on a cluster reads.
            write_json(work / "calls" / f"{step.folder.name}.json", to_jsonable_python(step))
        planned = {step.folder.name: [[folder.name for folder in step.after], step.needs] for step in steps}
        write_json(work / _PLAN, {"device": device, "steps": planned})
        return run_workflow("rules/user.smk", work, [], options) is not None

    return execute


def run_call(call: Path, done: Path, after: Sequence[Path] = ()) -> None:
    run_step(TypeAdapter(Step).validate_python(read_json(call)))


class StepPlan:
    """The planned steps by name, for rules/user.smk."""

    def __init__(self) -> None:
        plan = read_json(_PLAN)
        self.device, self.steps = plan["device"], plan["steps"]
        self.counts = Counter(name.partition("-")[0] for name in self.steps)

    def kinds(self) -> list[str]:
        return list(self.counts)

    def results(self) -> list[str]:
        return [f"steps/{name}/{DONE}" for name in self.steps]

    def after(self, name: str) -> list[str]:
        return [f"steps/{earlier}/{DONE}" for earlier in self.steps[name][0]]

    def needs(self, name: str) -> Needs:
        return Needs(*self.steps[name][1])

    def threads(self, name: str, cores: int) -> int:
        """Shards share the cores out among themselves."""
        return max(1, min(self.needs(name).threads, cores // self.counts[name.partition("-")[0]]))

    def job(self, name: str) -> str:
        return json.dumps({"stage": f"{__name__}:run_call", "settings": {"call": f"calls/{name}.json"}})
