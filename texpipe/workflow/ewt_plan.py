"""The files and jobs of the EWT-FCNT paper's experiments."""

from texpipe.curvelet.settings import Energy
from texpipe.papers.datasets.registry import PROBLEM_SETS
from texpipe.papers.ewt.methods import PREFIXES, split_method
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
_DEPARTURE = "fcnt"  # The network that is also tried on signed coefficients, in grey.
VIEWS = ("spectra", "training", "segmentations", "worst")


class EwtPlan:
    def __init__(self, config: Config, availability: Availability) -> None:
        self.config, self.settings, self.availability = config, config.ewt, availability
        self.budget: Budget = getattr(self.settings.budgets, self.settings.budget)
        # Estimates, not measurements: activations grow with the batch's pixels times the width.
        activations = self.budget.batch * self.budget.crop**2 * (self.budget.width + 32)
        pixels = self.budget.mosaics * self.budget.largest_mosaic**2
        cached_mb = min(1000 * self.budget.cache_gb, pixels / 1e4)  # About 50 channels, mapped into memory.
        self.memory_mb = 1000 + activations / 6000 + pixels / 2e5 + cached_mb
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

    def numbers(self, dataset: str) -> list[int]:
        problem_set = PROBLEM_SETS[dataset]
        is_grey = problem_set.experiment == "grey"
        return problem_set.numbers(self.budget.grey_problems if is_grey else self.budget.prague_problems)

    def methods(self, dataset: str, number: int | str = 1) -> list[str]:
        """The networks that run on a problem. Every set's first problem is 1, and has them all."""
        problem_set = PROBLEM_SETS[dataset]
        has_minor = int(number) in problem_set.numbers(self.budget.minor_problems)
        networks = [
            name
            for name in self.settings.networks
            if problem_set.experiment == "grey" or not ARCHITECTURES[name].grey_only
        ]
        # Asked for alone, the minor networks take all problems.
        networks = [name for name in networks if has_minor or not ARCHITECTURES[name].is_minor] or networks
        return [
            PREFIXES[kind] + network
            for network in networks
            for kind in self.settings.inputs
            if kind != "signed" or (network == _DEPARTURE and not problem_set.colour)
        ]

    def baselines(self, dataset: str) -> list[str]:
        is_prague = PROBLEM_SETS[dataset].experiment == "prague"
        return [name for name in self.settings.baselines if is_prague or name == "texpipe"]

    def files(self, name: str, datasets: list[str] | None = None) -> list[str]:
        chosen = self.datasets()[0] if datasets is None else datasets
        return [f"work/ewt/{dataset}/{number}/{name}" for dataset in chosen for number in self.numbers(dataset)]

    def networks(self, dataset: str, number: int | str) -> list[str]:
        return [f"work/ewt/{dataset}/{number}/{method}/network.h5" for method in self.methods(dataset, number)]

    def all_networks(self) -> list[str]:
        return [
            path for name in self.datasets()[0] for each in self.numbers(name) for path in self.networks(name, each)
        ]

    def refined(self, dataset: str, method: str) -> list[str]:
        numbers = [number for number in self.numbers(dataset) if method in self.methods(dataset, number)]
        return [f"work/ewt/{dataset}/{number}/refined.h5" for number in numbers]

    def all_results(self, dataset: str) -> list[str]:
        self.availability.require(PROBLEM_SETS[dataset].source)
        return self.files("scores.json", [dataset])

    def submissions(self) -> list[str]:
        official = [name for name in self.datasets(["prague"])[0] if not PROBLEM_SETS[name].generated_size]
        return [f"submissions/{dataset}/{method}.zip" for dataset in official for method in self.methods(dataset)]

    def sections(self) -> list[str]:
        figures = [f"figures/ewt_{dataset}-{view}" for dataset in self.datasets()[0] for view in VIEWS]
        return [*(f"tables/{name}" for name in TABLES), *figures]

    def feature_caches(self) -> list[str]:
        return [
            path
            for dataset in self.datasets()[0]
            for kind in dict.fromkeys(split_method(method)[0] for method in self.methods(dataset))
            if kind != "pixels"
            for path in self.files(f"features-{kind}.json", [dataset])
        ]

    def _energy(self, dataset: str, kind: str) -> Energy | None:
        energy = self.settings.colour_energy if PROBLEM_SETS[dataset].colour else self.settings.grey_energy
        signed = energy.model_copy(update={"signed": True, "window": 1, "log": False})
        return {"pixels": None, "curvelets": energy, "signed": signed}[kind]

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
            jitter={name: bound * PROBLEM_SETS[dataset].jitter_share for name, bound in self.settings.jitter},
            seed=[self.config.seed, int(number)],
        )

    def features_job(self, dataset: str, kind: str) -> str:
        energy = self._energy(dataset, kind)
        return job("papers.ewt.stages.training:cache_features", energy=energy, device=self.config.device)

    def _schedule(self, method: str) -> Schedule:
        """Where a network needs larger crops than the budget's, it gets fewer of them."""
        budget = self.budget
        crop = max(budget.crop, ARCHITECTURES[split_method(method)[1]].least_crop)
        batch = max(2, budget.batch * budget.crop**2 // crop**2)
        return Schedule(width=budget.width, steps=budget.steps, batch=batch, crop=crop)

    def train_job(self, dataset: str, method: str) -> str:
        kind, network = split_method(method)
        return job(
            "papers.ewt.stages.training:train",
            uses=[location := ARCHITECTURES[network].location],
            architecture=location,
            energy=self._energy(dataset, kind),
            schedule=self._schedule(method),
            optimiser=self.settings.optimiser,
            seed=self.config.seed,
            device=self.config.device,
        )

    def predict_job(self, dataset: str, number: str) -> str:
        methods = self.methods(dataset, number)
        energies = [self._energy(dataset, split_method(method)[0]) for method in methods]
        return job("papers.ewt.stages.training:predict", methods=methods, energies=energies, device=self.config.device)

    def baselines_job(self, dataset: str) -> str:
        methods = {name: BASELINES[name].location for name in self.baselines(dataset)}
        return job(
            "papers.ewt.stages.stand_ins:segment", uses=list(methods.values()), methods=methods, seed=self.config.seed
        )

    def predictions(self, dataset: str, number: str) -> list[str]:
        names = ["predictions", "baselines"] if self.baselines(dataset) else ["predictions"]
        return [f"work/ewt/{dataset}/{number}/{name}.h5" for name in names]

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
