# Every default. Override any of it with `--config FILE` or `--set key.sub=value`; docs/config.md has the rules.

output: results
device: auto  # auto, cpu, cuda or cuda:N
seed: 0

# ---- Your own images ----

region:
  margin: null  # Pixels left out: [top, right, bottom, left], or one number. `predict` takes the model's.
  mask: null  # An image, or a folder of them named as the inputs. Pixels where it is 0 are left out.

classify:  # Also used by `features`.
  descriptor: auto  # blend to classify, and fused for `features`.
  descriptor_settings: {}  # Arguments of the descriptor's class.
  tile: auto  # A side in pixels, 0 for whole images, or auto: tiles if a class has few sources.

segment:
  effort: standard  # fast, standard or best
  steps: null  # Training steps, instead of the effort's.
  min_region: null  # Regions of fewer pixels join their largest neighbour. By default the examples decide.
  smoothing: null  # The price of a border, from 0 to about 16. By default the examples decide.
  backbone: auto  # Pretrained networks: auto, none, or hub names or folders between commas.
  unlabelled: null  # The value or "#rrggbb" in label maps that is no class; or none.
  truth: null  # A true label map, or a folder of them named as the inputs.
  probabilities: false
  objects: false  # Measure each connected object.
  outlines: false  # Write the regions as GeoJSON.
  pixel_size: null  # A pixel's side in `unit`, in place of the files' own.
  slice_spacing: null  # The distance between a stack's slices.
  unit: um

defects:  # It takes truth, pixel_size and unit from `segment`.
  false_alarm_rate: 0.05  # The share of good images that may be flagged.
  pretrained: true  # false: no pretrained networks.

# ---- The papers ----

data:
  folder: null  # Else $TEXPIPE_DATA, else ./data.
  sources: {}  # Per source, other folders, archives or URLs: {mbt: /scans/mbt.zip}
  check_hashes: true

mixer:
  datasets: []  # Of outex13, curet, usptex, mbt and embedded. Empty: all that can be had.
  widths: [9, 19, 29, 39, 49, 59, 69, 79, 89, 99, 109]  # Alone (Figures 4 and 5) and in pairs (Table 1).
  best_widths: [39, 109]  # Table 2.
  rivals: [vctex, sst, ssn, cntd, clbp, lpq, opponent_gabor]  # Computed for Table 2.
  patch_size: 3
  gammas:  # Direct and mixed. Other data sets take 1 and 1.
    outex13: [1.0e+4, 1.0e+5]
    curet: [1.0e+4, 1.0e+5]
  grid_width: 59  # Figures 2 and 3.
  grid_gammas: [1.0e-5, 1.0e-4, 1.0e-3, 1.0e-2, 0.1, 1, 10, 100, 1.0e+3, 1.0e+4, 1.0e+5]
  unbiased: true  # LDA's scatter over samples - classes, as in the paper's scikit-learn.
  shard_size: 800  # Images per job. It changes no result.

ewt:
  budget: standard
  budgets:
    standard:
      width: 8  # The first layer's channels.
      steps: 1600
      batch: 10
      crop: 48  # The side of the squares in a batch.
      mosaics: 128
      largest_mosaic: 384  # A cap on their side, which is 256 for Table 1 and 512 for Table 3.
      grey_masks: voronoi  # Table 1's. The paper's noise masks need longer training.
      grey_problems: 10
      prague_problems: 3
      minor_problems: 2  # Of those, the ones on which DA, Siamese-Net and PSP-Net run too.
      cache_gb: 8  # The most disk per problem and kind of features, freed once its networks have predicted.
    smoke: {width: 4, steps: 30, batch: 4, crop: 64, mosaics: 8, largest_mosaic: 128,
            grey_masks: noise, grey_problems: 1, prague_problems: 1, minor_problems: 1, cache_gb: 0.1}
    paper: {width: 64, steps: 5000, batch: 4, crop: 512, mosaics: 1000, largest_mosaic: 512,
            grey_masks: noise, grey_problems: 100, prague_problems: 20, minor_problems: 100, cache_gb: 0}
  # Of outex_ss, outex_stand_in, uiuc, uiuc_plain, embedded, prague_colour, prague_grey, outex13_mosaics and embedded_colour.
  datasets: []  # Empty: all that can be had.
  networks: [fcnt, unet, da, siamese, pspnet]
  inputs: [pixels, curvelets, signed]  # signed: FCNT on grey coefficients that are not squared, a departure from the paper.
  baselines: [mrf, cof, texpipe]  # Stand-ins for Table 3's rivals, and texpipe's own segmenter.
  detection:
    rule: otsu  # otsu, mean, halfnormal, empirical or kmeans
    step: 0.5  # Smoothing per scale-space level, as in the MATLAB toolbox of 2016. pyewt uses 0.16.
    log: true  # Of the radial spectrum.
    remove_mean: false
  # The narrowest supports, in radians, and whether the low-pass is exempt.
  merging: {radial: 0.2, angular: 0.07, narrow_low_pass: true}
  # whitening: image, as in the paper, or dictionary. ridge: a share of the median variance.
  grey_energy: {window: 1, low_pass: false, whitening: image, log: false, ridge: 1.0e-6, signed: false}
  colour_energy: {window: 19, low_pass: true, whitening: image, log: false, ridge: 1.0e-6, signed: false}
  # Bounds per region: log zoom, log contrast, brightness in [0, 1], radians, and sigma in pixels.
  # Outex's sets, from one fixed camera, take 0.4 times these.
  jitter: {zoom: 0.3, contrast: 0.3, brightness: 0.1, rotation: 0.1, blur: 1.5}
  optimiser:
    name: adam  # adam or adamw
    rate: 1.0e-3
    weight_decay: 1.0e-4
    betas: [0.95, 0.999]
    schedule: constant  # constant or one_cycle
    averaging: 0.1  # The weights are averaged over about this share of the steps; 0 keeps the last.
  refinement: 0.005  # Regions under this share of the image are relabelled.
