"""`python -m docs.notebooks [folder]`: turn the lessons into notebooks, with Jupytext."""

import base64
import re
import sys
from pathlib import Path

import jupytext

DOCS = Path(__file__).parent
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
FIGURE = re.compile(r"!\[(.*)\]\(\.\./figures/(.*)\)")
PRINTED_RESULT = re.compile(r"^print(\(.*(explain|check|handout)\(.*\)\))$", re.MULTILINE)


def notebook(lesson: Path):
    """The lesson without what its cells make themselves: printed output and plots."""
    page = re.sub(r"(?s)```text\n.*?```\n", "", lesson.read_text("utf-8"))
    page = FIGURE.sub(lambda x: "" if f'savefig("{x[2]}")' in page else x[0], page)
    page = re.sub(r"\]\((\d[\w-]*)\.md\)", r"](\1.ipynb)", page)
    page = re.sub(r"(?<!!)\[([^]]*)\]\(\.\./[^)]*\)", r"\1", page)  # a notebook may be moved
    found = jupytext.reads(PRINTED_RESULT.sub(r"display\1", page), "md")
    found.metadata = {"kernelspec": KERNEL}
    for cell in found.cells:
        for _, name in FIGURE.findall(cell.source):
            picture = base64.b64encode((DOCS / "figures" / name).read_bytes()).decode()
            cell.setdefault("attachments", {})[name] = {"image/png": picture}
        cell.source = FIGURE.sub(r"![\1](attachment:\2)", cell.source)
    return found


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else "build/notebooks")
    folder.mkdir(parents=True, exist_ok=True)
    for lesson in sorted((DOCS / "lessons").glob("*.md")):
        jupytext.write(notebook(lesson), folder / f"{lesson.stem}.ipynb")
    print(f"The notebooks are in {folder}")
