# All cores of this machine. If it has a GPU, jobs take turns on it.
cores: all
