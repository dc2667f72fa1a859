site_name: hdpzoo
site_description: Bayesian nonparametric models for PyMC
# Lets the built site be read from disk, with no server.
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer, toc.integrate]

nav:
  - Start: index.md
  - Models:
      - Mixtures: mixtures.md
      - Topics: topics.md
      - Regression: regression.md
      - Language models: language-models.md
      - Hidden Markov models: hmm.md
  - Guides:
      - Is my run converged?: convergence.md
      - Coming from another library: coming-from.md
      - Tables and missing cells: tables.md
      - Families: families.md
      - Bounds, heaps and ranks: bounds.md
      - Large data and long runs: large-runs.md
      - Chains on other machines: many-machines.md
      - Simulating the processes: processes.md
  - Notebooks:
      - notebooks/1_dirichlet_process.md
      - notebooks/2_density_and_clusters.md
      - notebooks/3_sharing_clusters.md
      - notebooks/4_topics.md
      - notebooks/5_regression.md
      - notebooks/6_language_models.md
      - notebooks/7_regimes.md
      - notebooks/8_under_the_hood.md
  - Reference:
      - API: api.md
      - Performance: performance.md
      - Architecture: architecture.md

hooks: [tools/site_hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            # Its checks reject NumPy's "a, b : type" and "As in ..." shorthands.
            docstring_options: { warnings: false }
            docstring_section_style: list
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight
  - pymdownx.superfences

validation:
  anchors: warn
  omitted_files: warn
