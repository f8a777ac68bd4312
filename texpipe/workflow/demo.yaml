# What `texpipe demo` lays over config.yaml: every stage, small, on the textures that scikit-image ships.
mixer:
  datasets: [embedded]
  widths: [9, 19, 29]
  best_widths: [19, 29]
  rivals: [sst, lpq]
  grid_width: 19
  grid_gammas: [0.01, 1, 100, 10000]
ewt:
  budget: smoke
  baselines: [mrf, cof]
  datasets: [embedded, embedded_colour]
