# mkdocs serve -f docs/mkdocs.yml, or mkdocs build -f docs/mkdocs.yml -d FOLDER, with a folder outside the clone.
# The site keeps the repository's layout, so that one link works in both.
site_name: perfmodel
docs_dir: ..
strict: true
theme: {name: readthedocs, highlightjs: false}
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
exclude_docs: |
  /*
  !/README.md
  !/CHANGELOG.md
  !/docs/**/*.md
  !/docs/**/*.png
  !/docs/**/*.ipynb
  !/experiments/README.md
  !/experiments/figures/*.png
  !/experiments/kernels/kernels.cl
  !/perfmodel/workloads/serving/queueing.py
  !/css/
  !/img/
  !/js/
  !/search/
nav:
  - Start: README.md
  - Tutorials:
      - docs/tutorials/what-if.md
      - docs/tutorials/sweep.md
      - docs/tutorials/calibrate.md
      - docs/tutorials/network.md
      - docs/tutorials/co-design.md
  - Work to time:
      - docs/workloads.md
      - docs/llm.md
      - docs/networks.md
      - docs/gpu.md
      - docs/noc.md
  - Chips:
      - docs/new-chips.md
      - docs/files.md
      - docs/budget.md
  - Commands:
      - docs/commands.md
      - docs/studies.md
      - docs/calibration.md
      - docs/measurements.md
  - Python:
      - docs/python.md
      - docs/reference.md
      - docs/extending.md
  - The model:
      - docs/model.md
      - docs/accuracy.md
      - docs/network-accuracy.md
      - docs/components/dram.md
      - docs/components/ucie.md
      - docs/components/noc.md
      - docs/components/issue.md
      - docs/components/caches.md
      - docs/glossary.md
  - More:
      - docs/benchmarks.md
      - docs/architecture.md
      - docs/contributing.md
      - experiments/README.md
      - CHANGELOG.md
