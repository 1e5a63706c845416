"""A hook for MkDocs. It adds the README, the changelog, the lessons and the API reference."""

import inspect
import re
from pathlib import Path

from mkdocs.structure.files import File

import autograd
import autograd.engine
import nn

ROOT = Path(__file__).parents[1]


def on_config(config):
    config.extra_css.append("api.css")
    lessons = sorted((ROOT / "docs" / "lessons").glob("*.md"))
    config.nav.insert(1, {"Lessons": [f"lessons/{path.name}" for path in lessons]})


def on_files(files, config):
    pages = {"api.md": reference(), "api.css": ".doc-class > .doc-contents {margin-left: 2em}"}
    for name, source in ("index.md", "README.md"), ("changelog.md", "CHANGELOG.md"):
        text = (ROOT / source).read_text("utf-8")
        pages[name] = re.sub(r"\]\(docs/", "](", text).replace("](CHANGELOG.md", "](changelog.md")
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))


def on_page_markdown(markdown, page, **others):
    """The site does not hold the source, so a link to a source file keeps only its words."""
    leaving = r"\.\./" * (page.file.src_uri.count("/") + 1)
    return re.sub(rf"\[([^]]*)\]\({leaving}[^)]*\)", r"\1", markdown)


def reference():
    """A section for each package, and in it an entry for each public name."""
    lines = ["# API reference"]
    for package in autograd, nn, autograd.engine:
        lines.append(f"## {package.__name__}")
        for name in sorted(package.__all__, key=str.lower):
            thing = getattr(package, name)
            if isinstance(thing, autograd.graph.Operation):
                thing = thing.forward
            home = thing.__module__ if inspect.isfunction(thing) or inspect.isclass(thing) else ""
            if not home.startswith(("autograd", "nn")):  # a type alias
                home = package.__name__
            lines.append(f"::: {home}.{name}\n    options: {{heading_level: 3}}")
    return "\n\n".join(lines)
