# From the checkout's root: micromamba create -f environment.yml (or conda env create)
name: crlmaze
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - pip:
      - --constraint requirements.lock
      - --editable .[cluster]
