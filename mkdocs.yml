site_name: chalkgrad
use_directory_urls: false # so that the pages open from a folder, with no server
theme:
  name: readthedocs
  highlightjs: false
hooks: [docs/generated_pages.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/fenced_examples.py]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
nav:
  - chalkgrad: index.md
  - Library:
      - autograd.md
      - transforms.md
      - operations.md
      - scientific.md
      - hips.md
      - nn.md
      - training.md
      - images.md
  - Courses:
      - checking.md
      - grading.md
      - explain.md
      - exercises.md
  - Speed:
      - compiling.md
      - native.md
      - performance.md
  - Reference:
      - architecture.md
      - api.md
      - changelog.md
