# All that the stages import. texpipe itself comes from the Python that launches Snakemake.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - filelock>=3.16
      - h5py>=3.12
      - huggingface-hub>=1.0
      - imagecodecs>=2025.3
      - jinja2>=3.1
      - lazy-loader>=0.4
      - matplotlib>=3.9
      - numba>=0.61
      - numpy>=2.0
      - pandas>=2.2
      - pillow>=11
      - platformdirs>=4
      - pooch>=1.8
      - pydantic>=2.9
      - pyyaml>=6
      - rich>=13
      - safetensors>=0.5
      - scikit-image>=0.25
      - scikit-learn>=1.9.1
      - scipy>=1.14
      - threadpoolctl>=3.5
      - tifffile>=2025.3
      - torch==2.13.0
