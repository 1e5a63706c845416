"""For the API reference: show each `>>>` example as code. Markdown would take it for a quote."""

import re

import griffe


class FencedExamples(griffe.Extension):
    def on_instance(self, *, obj, **others):
        if obj.docstring:
            example = r"(?ms)^>>> .*?(?=\n\n|\Z)"
            obj.docstring.value = re.sub(example, r"```pycon\n\g<0>\n```", obj.docstring.value)
