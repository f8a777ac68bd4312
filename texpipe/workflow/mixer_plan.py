"""The files and jobs of the Mixer paper's experiments."""

from itertools import combinations

from texpipe.descriptors import DESCRIPTORS, RIVALS
from texpipe.descriptors.mixer.settings import MixerSettings
from texpipe.papers.datasets.registry import TILE_SETS
from texpipe.workflow.availability import Availability
from texpipe.workflow.params import job
from texpipe.workflow.reproduction import Config

TABLES = ("mixer_table1", "mixer_table2", "mixer_widths", "mixer_grid")
FIGURES = ("mixer_figure2", "mixer_figure3", "mixer_figure4", "mixer_figure5")


class MixerPlan:
    def __init__(self, config: Config, availability: Availability) -> None:
        self.config, self.settings, self.availability = config, config.mixer, availability

    def datasets(self) -> tuple[list[str], dict[str, str]]:
        sources = {name: tile_set.source for name, tile_set in TILE_SETS.items()}
        return self.availability.choose(sources, self.settings.datasets)

    def shards(self, dataset: str, variant: str) -> list[str]:
        """Feature files of a variant: "width59", "grid" for the regularisation grid, or a rival's name."""
        count = -(-TILE_SETS[dataset].size // self.settings.shard_size)
        return [f"work/mixer/{dataset}/{variant}/shard{shard}.h5" for shard in range(count)]

    def fused_shards(self, dataset: str, widths: str) -> list[str]:
        return [shard for width in widths.split("_") for shard in self.shards(dataset, f"width{width}")]

    def features(self) -> list[str]:
        widths = "_".join(map(str, self.settings.widths))
        return [shard for dataset in self.datasets()[0] for shard in self.fused_shards(dataset, widths)]

    def describe_job(self, dataset: str, variant: str, shard: str) -> str:
        settings, default = self.settings, MixerSettings()
        direct, mixed = settings.gammas.get(dataset, (default.gamma_direct, default.gamma_mixed))
        is_grid = variant == "grid"
        return job(
            "papers.mixer.stages:describe",
            width=settings.grid_width if is_grid else int(variant.removeprefix("width")),
            gammas={
                "direct": settings.grid_gammas if is_grid else [direct],
                "mixed": settings.grid_gammas if is_grid else [mixed],
            },
            patch_size=settings.patch_size,
            start=int(shard) * settings.shard_size,
            count=settings.shard_size,
            device=self.config.device,
        )

    def rival_job(self, name: str, shard: str) -> str:
        size = self.settings.shard_size
        return job(
            "papers.mixer.rivals:describe",
            uses=[DESCRIPTORS[name]],
            descriptor=name,
            start=int(shard) * size,
            count=size,
        )

    def rival_score_job(self, dataset: str, name: str) -> str:
        return job(
            "papers.mixer.rivals:evaluate", dataset=dataset, method=RIVALS[name], unbiased=self.settings.unbiased
        )

    def evaluate_job(self, stage: str, dataset: str) -> str:
        return job(f"papers.mixer.stages:{stage}", dataset=dataset, unbiased=self.settings.unbiased)

    def results(self, product: str, datasets: list[str] | None = None) -> list[str]:
        """The result files behind a table or figure."""
        widths = self.settings.widths
        grid, branches = ["grid"], [f"branches{width}" for width in widths]
        needs = {
            "mixer_table1": [f"fused{first}_{second}" for first, second in combinations(widths, 2)],
            "mixer_table2": ["fused" + "_".join(map(str, self.settings.best_widths)), *self.settings.rivals],
            "mixer_widths": branches,
            "mixer_grid": grid,
            "mixer_figure2": grid,
            "mixer_figure3": grid,
            "mixer_figure4": branches,
            "mixer_figure5": branches,
        }
        chosen = self.datasets()[0] if datasets is None else datasets
        return [f"work/mixer/{dataset}/{name}.json" for dataset in chosen for name in needs[product]]

    def all_results(self, dataset: str) -> list[str]:
        self.availability.require(TILE_SETS[dataset].source)
        return [path for product in TABLES for path in self.results(product, [dataset])]

    def product_job(self, product: str) -> str:
        module = "tables" if product in TABLES else "figures"
        maker = f"texpipe.papers.mixer.{module}:{product.removeprefix('mixer_')}"
        stage = "papers.products:table" if product in TABLES else "papers.products:figure"
        return job(stage, uses=[maker], maker=maker, context={"missing": self.datasets()[1]})

    def sections(self) -> list[str]:
        tables = [f"tables/{name}" for name in TABLES]
        return [*tables[:2], *(f"figures/{name}" for name in FIGURES), *tables[2:]]
