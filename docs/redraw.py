"""`python -m docs.redraw`: run every page's code again, for its figures and its printed output.

A `text` block straight after a `python` block is what that block prints. The tests hold them equal.
"""

import contextlib
import io
import linecache
import re
from pathlib import Path

DOCS = Path(__file__).parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```(\n\n```text\n.*?```)?", re.DOTALL)


def with_fresh_output(page: str) -> str:
    """The page, with each example's output as it is now. Figures go to the current folder."""
    namespace = {"__name__": "example"}

    def run(example: re.Match) -> str:
        code = example[1]
        linecache.cache["example.py"] = (len(code), None, code.splitlines(True), "example.py")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, "example.py", "exec"), namespace)
        output = printed.getvalue()
        return f"```python\n{code}```" + (f"\n\n```text\n{output}```" if output else "")

    return EXAMPLE.sub(run, page)


if __name__ == "__main__":
    import tempfile

    for path in PAGES:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            path.write_text(with_fresh_output(path.read_text("utf-8")), "utf-8")
            for figure in Path().glob("*.png"):
                (DOCS / "figures" / figure.name).write_bytes(figure.read_bytes())
