# A named target for each table, figure, data set and stage.

TARGETS = {
    **{name: f"tables/{name}.csv" for name in mixer_plan.TABLES + ewt_plan.TABLES},
    **{name: f"figures/{name}.png" for name in mixer_plan.FIGURES},
    **{name: lambda w, name=name: dataset_results(name) for name in TILE_SETS | PROBLEM_SETS},
    "mixer_tiles": lambda w: expand("work/mixer/{name}/tiles.h5", name=mixer.datasets()[0]),
    "mixer_features": lambda w: mixer.features(),
    "mixer_scores": lambda w: mixer.results("mixer_table1"),
    "rival_features": lambda w: [
        shard for name in mixer.datasets()[0] for rival in settings.mixer.rivals for shard in mixer.shards(name, rival)
    ],
    "rival_scores": lambda w: expand(
        "work/mixer/{name}/{rival}.json", name=mixer.datasets()[0], rival=settings.mixer.rivals
    ),
    "ewt_problems": lambda w: ewt.files("problem.h5"),
    "ewt_boundaries": lambda w: ewt.files("boundaries.h5"),
    "ewt_banks": lambda w: ewt.files("bank.h5"),
    "ewt_mosaics": lambda w: ewt.files("mosaics.h5"),
    "ewt_features": lambda w: ewt.feature_caches(),
    "ewt_networks": lambda w: ewt.all_networks(),
    "ewt_predictions": lambda w: ewt.files("predictions.h5"),
    "ewt_stand_ins": lambda w: ewt.files("baselines.h5", list(filter(ewt.baselines, ewt.datasets()[0]))),
    "ewt_scores": lambda w: ewt.files("scores.json"),
    "ewt_submissions": lambda w: ewt.submissions(),
}

for target, files in TARGETS.items():

    rule:
        name:
            target
        input:
            files,
