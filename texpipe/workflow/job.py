"""Running one Snakemake job: its log, its stage and the record of what made its results."""

import hashlib
import inspect
import json
import logging
import os
import pkgutil
import platform
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import validate_call

from texpipe.core.device import resolve_device, thread_count
from texpipe.core.errors import InputError, explain
from texpipe.core.process import tune_process
from texpipe.io.files import content_digest
from texpipe.io.store import read_json, write_json, write_text
from texpipe.version import __version__
from texpipe.workflow.launcher import ERRORS

_LIBRARIES = ("numpy", "scipy", "sklearn", "torch", "numba", "h5py", "PIL", "pandas")


def _record_path(path: str) -> Path:
    return Path("provenance", f"{path}.json")


def _input_digest(path: str) -> str:
    record = _record_path(path)
    return read_json(record)["sha256"] if record.exists() else content_digest(path)


def _peak_memory_mb() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def _run(description: Mapping[str, Any], inputs: Any, outputs: Any, resources: Any) -> None:
    start = time.monotonic()
    stage = pkgutil.resolve_name(description["stage"])
    arguments = description["settings"] | {
        name: str(paths) if isinstance(paths, str) else list(paths)
        for name, paths in [*inputs.items(), *outputs.items()]
    }
    record = {**description, "inputs": {str(path): _input_digest(path) for path in inputs}}
    parameters = inspect.signature(stage).parameters
    # Resources change no result, so unlike settings they rerun nothing.
    arguments |= {name: value for name, value in resources.items() if name in parameters}
    if "key" in parameters:  # Names the checkpoints of exactly this work.
        arguments["key"] = hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:16]
    if "device" in arguments:
        arguments["device"] = resolve_device(arguments["device"])
    validate_call(stage)(**arguments)

    versions = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
    record["versions"] = {"texpipe": __version__, "python": platform.python_version(), **versions}
    record |= {"device": arguments.get("device", "cpu"), "threads": thread_count()}
    record["used"] = {"seconds": round(time.monotonic() - start, 1), "memory_mb": _peak_memory_mb()}
    record["requested"] = {"minutes": resources.get("runtime"), "memory_mb": resources.get("mem_mb")}
    for path in outputs:
        if Path(path).is_file():
            write_json(_record_path(path), record | {"sha256": content_digest(path)})


def run_job(snakemake: Any) -> None:
    """Call the stage that `params.job` describes, with all output going to the rule's log."""
    tune_process()
    terminal = os.fdopen(os.dup(2), "w")
    with Path(snakemake.log[0]).open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("texpipe").setLevel(logging.INFO)
    try:
        _run(json.loads(snakemake.params.job), snakemake.input, snakemake.output, snakemake.resources)
    except (InputError, OSError, MemoryError) as error:
        logging.exception("The job failed.")
        print(explain(error), file=terminal, flush=True)
        write_text(ERRORS / f"{snakemake.rule}-{os.getpid()}.txt", explain(error))
        sys.exit(2)
