"""The files and jobs of the EWT-FCNT paper's experiments."""

from typing import Any

from texpipe.papers.datasets.registry import PROBLEM_SETS
from texpipe.papers.ewt.networks import ARCHITECTURES, BASELINES
from texpipe.papers.settings import Budget
from texpipe.segmentation.settings import Schedule
from texpipe.workflow.availability import Availability
from texpipe.workflow.params import job
from texpipe.workflow.reproduction import Config

TABLES = ("ewt_table1", "ewt_table2", "ewt_table3", "ewt_table4", "ewt_claim")
_EXPERIMENTS = {
    "ewt_table1": ["grey"],
    "ewt_table2": ["grey"],
    "ewt_table3": ["prague"],
    "ewt_table4": ["prague"],
}
_MOSAIC_SIDES = {"grey": 256, "prague": 512}
VIEWS = ("spectra", "training", "segmentations", "worst")


class EwtPlan:
    """A method is a network's name, prefixed with "ewt_" if it is fed curvelet features."""

    def __init__(self, config: Config, availability: Availability) -> None:
        self.config, self.settings, self.availability = config, config.ewt, availability
        self.budget: Budget = getattr(self.settings.budgets, self.settings.budget)
        # Estimates, not measurements: activations grow with the batch's pixels times the width.
        activations = self.budget.batch * self.budget.crop**2 * (self.budget.width + 32)
        self.memory_mb = 1000 + activations / 6000 + self.budget.mosaics * self.budget.largest_mosaic**2 / 2e5
        self.training_minutes = 10 + self.budget.steps * activations * self.budget.width / 4e9
        # Narrow networks gain little from a second thread, so they run side by side instead.
        self.training_threads = max(1, self.budget.width // 16)

    def datasets(self, experiments: list[str] | None = None) -> tuple[list[str], dict[str, str]]:
        chosen: list[str] = []
        missing: dict[str, str] = {}
        for experiment in experiments or _MOSAIC_SIDES:
            sources = {name: each.source for name, each in PROBLEM_SETS.items() if each.experiment == experiment}
            present, absent = self.availability.choose(sources, self.settings.datasets)
            chosen += [name for name in present if self.methods(name)]
            missing |= absent
        return chosen, missing

    def methods(self, dataset: str) -> list[str]:
        is_grey = PROBLEM_SETS[dataset].experiment == "grey"
        networks = [name for name in self.settings.networks if is_grey or not ARCHITECTURES[name].grey_only]
        prefixes = ["ewt_" if kind == "curvelets" else "" for kind in self.settings.inputs]
        return [prefix + network for network in networks for prefix in prefixes]

    def folders(self, dataset: str) -> list[str]:
        """One per problem; a budget takes the first ones."""
        problem_set = PROBLEM_SETS[dataset]
        count = self.budget.grey_problems if problem_set.experiment == "grey" else self.budget.prague_problems
        return [f"work/ewt/{dataset}/{number}" for number in range(1, min(count, problem_set.problems) + 1)]

    def files(self, name: str, datasets: list[str] | None = None) -> list[str]:
        chosen = self.datasets()[0] if datasets is None else datasets
        return [f"{folder}/{name}" for dataset in chosen for folder in self.folders(dataset)]

    def method_files(self, name: str, datasets: list[str] | None = None) -> list[str]:
        chosen = self.datasets()[0] if datasets is None else datasets
        return [
            path for each in chosen for method in self.methods(each) for path in self.files(f"{method}/{name}", [each])
        ]

    def all_results(self, dataset: str) -> list[str]:
        self.availability.require(PROBLEM_SETS[dataset].source)
        return self.files("scores.json", [dataset])

    def submissions(self) -> list[str]:
        official = [name for name in self.datasets(["prague"])[0] if not PROBLEM_SETS[name].generated_size]
        return [f"submissions/{dataset}/{method}.zip" for dataset in official for method in self.methods(dataset)]

    def sections(self) -> list[str]:
        figures = [f"figures/ewt_{dataset}-{view}" for dataset in self.datasets()[0] for view in VIEWS]
        return [*(f"tables/{name}" for name in TABLES), *figures]

    def _features(self, dataset: str) -> dict[str, Any]:
        energy = self.settings.colour_energy if PROBLEM_SETS[dataset].colour else self.settings.grey_energy
        return {"energy": energy, "device": self.config.device}

    def problem_job(self, dataset: str, number: str) -> str:
        return job(
            "papers.ewt.stages.problems:problem",
            dataset=dataset,
            number=int(number),
            check_hash=self.config.data.check_hashes,
        )

    def mosaics_job(self, dataset: str, number: str) -> str:
        experiment = PROBLEM_SETS[dataset].experiment
        return job(
            "papers.ewt.stages.problems:design_mosaics",
            masks=self.budget.grey_masks if experiment == "grey" else "voronoi",
            size=min(_MOSAIC_SIDES[experiment], self.budget.largest_mosaic),
            count=self.budget.mosaics,
            jitter=self.settings.jitter,
            seed=[self.config.seed, int(number)],
        )

    def features_job(self, dataset: str) -> str:
        return job("papers.ewt.stages.training:cache_features", **self._features(dataset))

    def _method(self, dataset: str, method: str) -> dict[str, Any]:
        location = ARCHITECTURES[method.removeprefix("ewt_")].location
        features = self._features(dataset) if method.startswith("ewt_") else {"device": self.config.device}
        return {"uses": [location], "architecture": location, **features}

    def train_job(self, dataset: str, method: str) -> str:
        return job(
            "papers.ewt.stages.training:train",
            schedule={name: getattr(self.budget, name) for name in Schedule.model_fields},
            optimiser=self.settings.optimiser,
            seed=self.config.seed,
            **self._method(dataset, method),
        )

    def predict_job(self, dataset: str) -> str:
        return job("papers.ewt.stages.training:predict", methods=self.methods(dataset), **self._features(dataset))

    def baselines_job(self) -> str:
        methods = {name: BASELINES[name].location for name in self.settings.baselines}
        return job("papers.ewt.stages.stand_ins:segment", uses=list(methods.values()), methods=methods)

    def predictions(self, dataset: str, number: str) -> list[str]:
        has_baselines = PROBLEM_SETS[dataset].experiment == "prague" and bool(self.settings.baselines)
        return [f"work/ewt/{dataset}/{number}/{name}.h5" for name in ["predictions", "baselines"][: 1 + has_baselines]]

    def results(self, table: str) -> list[str]:
        return self.files("scores.json", self.datasets(_EXPERIMENTS.get(table))[0])

    def product_job(self, table: str) -> str:
        maker = f"texpipe.papers.ewt.tables:{table.removeprefix('ewt_')}"
        context = {
            "missing": self.datasets(_EXPERIMENTS.get(table))[1],
            "budget": self.settings.budget,
            "training": f"width {self.budget.width}, {self.budget.steps} steps on {self.budget.mosaics} mosaics",
        }
        return job("papers.products:table", uses=[maker], maker=maker, context=context)
