site_name: singletable
docs_dir: build/manual  # scripts/stage_manual.py makes it from docs/
site_dir: build/site
use_directory_urls: false

theme:
  font: false  # so that the site asks no other host for anything
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: null
            extensions: [griffe_inherited_docstrings]
            filters: ["!^_"]
            heading_level: 1
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Overview: index.md
  - Learn:
      - tutorial.md
      - recipes.md
  - Design:
      - designing.md
      - declaring.md
      - forms.md
      - report.md
      - capacity.md
      - sharding.md
  - Use:
      - reading.md
      - lists.md
      - writing.md
      - relations.md
      - atomic.md
      - client.md
      - runtime.md
      - testing.md
      - streams.md
      - search.md
  - Run:
      - local.md
      - terraform.md
      - cloudformation.md
      - changing.md
      - data.md
      - importing.md
      - moving.md
  - Reference:
      - cli.md
      - migrations.md
      - api.md
      - formats.md
      - performance.md
      - developing.md
      - changelog.md
