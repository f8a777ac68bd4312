# One machine with a GPU, which jobs use one at a time. Unlike `local`, it stops if there is none.
cores: all
config:
  device: cuda
