site_name: fluentsched
site_description: Durable timers for Python that read like a sentence.
use_directory_urls: false # So that the site opens from disk.
hooks: [docs/site/hooks.py]
exclude_docs: |
  site/hooks.py
  __pycache__/
extra_css: [site/style.css]
extra: { polyfills: [site/iframe-worker.js] }

theme:
  name: material
  font: false # Or each page would fetch its fonts from elsewhere.
  icon: { logo: material/timer-outline }
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - offline # So that search works from disk too.
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            line_length: 80
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_overloads: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - concepts.md
      - recipes.md
      - coming-from.md
  - When:
      - schedules.md
      - time.md
      - calendars.md
      - rrule.md
      - pasting.md
  - Your program:
      - scheduler.md
      - timers.md
      - handlers.md
      - failures.md
      - events.md
      - applications.md
      - django.md
      - testing.md
      - reference.md
  - Operating:
      - command-line.md
      - job-files.md
      - monitoring.md
      - deploying.md
      - shards.md
      - promises.md
      - performance.md
      - benchmarks.md
      - changelog.md
  - Contributing:
      - architecture.md
      - developing.md
