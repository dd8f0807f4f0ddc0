site_name: ift
site_description: Bayesian inference of fields, in any dimension and on the sphere
site_dir: build/site
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false # it would load from the network
extra_css: [site.css]
markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: null
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
hooks: [docs/generated.py]
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: |
  /source/

# index.md, commands.md and api.md come from docs/generated.py.
nav:
  - Home: index.md
  - Learn:
      - course.md
      - conventions.md
      - gallery.md
      - nifty.md
  - The framework:
      - spaces.md
      - operators.md
      - nonlinear.md
      - solvers.md
      - devices.md
  - Tasks and commands:
      - filters.md
      - reconstruct.md
      - counts.md
      - photons.md
      - radio.md
      - detection.md
      - nested-sampling.md
      - clusters.md
  - Reference:
      - files.md
      - commands.md
      - api.md
      - speed.md
      - architecture.md
