"""A rule's parameters and resources, as the Snakefile sees them."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from texpipe.core.device import has_cuda_driver
from texpipe.workflow.code_hash import code_hash


def job(stage: str, uses: Sequence[str] = (), watch: Any = None, **settings: Any) -> str:
    """Describe a call of `texpipe.<stage>` as one JSON string, which Snakemake compares reliably.

    `uses` names code that the stage loads by name, and `watch` is anything else whose change should rerun it.
    """
    location = f"texpipe.{stage}"
    description = {
        "stage": location,
        "code": code_hash(location, *uses),
        "watch": watch,
        "settings": settings,
    }
    return json.dumps(to_jsonable_python(description), sort_keys=True)


def growing(base: float, per_input_mb: float = 0) -> Callable[..., int]:
    """A resource that grows with the input's size, and doubles on each retry."""

    def resource(wildcards: Any, input: Any, attempt: int) -> int:
        return round((base + (per_input_mb and per_input_mb * input.size_mb)) * 2 ** (attempt - 1))

    return resource


def gpu_request(workflow: Any, device: str) -> Callable[..., int]:
    """What a rule that can use a GPU asks for. This machine's card says nothing of a cluster's nodes."""
    if "gpu" not in workflow.global_resources:
        workflow.register_resource("gpu", 1)  # Otherwise every core would put a job on the one card.
    # The executor is known only once the workflow has been read.
    return lambda _: int(device.startswith("cuda") or (device == "auto" and workflow.local_exec and has_cuda_driver()))
