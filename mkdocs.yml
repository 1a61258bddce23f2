site_name: singletable
docs_dir: build/manual  # scripts/stage_manual.py makes it from docs/
site_dir: build/site
use_directory_urls: false

theme:
  font: false  # so that the site asks no other host for anything
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

extra_css: [site.css]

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
  - Start:
      - tutorial.md
      - comparison.md
      - recipes.md
  - Design:
      - designing.md
      - lists.md
      - relations.md
      - forms.md
      - capacity.md
      - sharding.md
  - Use:
      - reading.md
      - writing.md
      - atomic.md
      - runtime.md
      - testing.md
      - streams.md
      - search.md
  - Run it:
      - local.md
      - deploying.md
      - changing.md
      - moving.md
  - Reference:
      - glossary.md
      - declaring.md
      - designer.md
      - client.md
      - reads.md
      - writes.md
      - connections.md
      - test-kit.md
      - events.md
      - shards.md
      - cli.md
      - migrations.md
      - data.md
      - importing.md
      - report.md
      - terraform.md
      - cloudformation.md
      - formats.md
      - api.md
      - performance.md
      - developing.md
      - changelog.md
