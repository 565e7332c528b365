"""The `text` setting: a column, or a template over columns such as `{prompt}{response}<|end|>`."""

import re
from dataclasses import dataclass

import numpy as np

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.ragged import Texts
from tokmill.core.base.settings import setting
from tokmill.core.read.batch import Batch
from tokmill.core.read.settings import ReadSettings

_PART = re.compile(r"(\{\{|\}\}|[^{}]+)|\{([^{}]+)\}|(.)", re.DOTALL)


class TextTemplate:
    def __init__(self, template: str) -> None:
        self._parts: list[str | bytes] = []  # a column's name, or literal text
        for literal, column, stray in _PART.findall(template if "{" in template else f"{{{template}}}"):
            if stray:
                self._parts = []
                break
            self._parts.append(column or {"{{": "{", "}}": "}"}.get(literal, literal).encode())
        self.columns = tuple(dict.fromkeys(part for part in self._parts if isinstance(part, str)))
        if not self.columns:
            raise SettingsError(
                f"text must be a column, or a template such as '{{title}} {{body}}', not {template!r}; "
                "write a literal brace twice"
            )

    def render(self, batch: Batch) -> Texts:
        """Where all of its columns are empty, the text is: a template's own words make no document."""
        parts = [batch.columns[p] if isinstance(p, str) else np.frombuffer(p, np.uint8) for p in self._parts]
        if len(parts) == 1:
            return batch.columns[self.columns[0]]
        texts = Texts.join(parts)
        filled = np.any([batch.columns[column].lengths for column in self.columns], axis=0)
        return texts if filled.all() else Texts.from_runs(texts.values, texts.offsets[:-1], texts.lengths * filled)


@dataclass(frozen=True, kw_only=True)
class TextSettings(ReadSettings):
    """For jobs that take one text from each record."""

    text: str = setting("text", "the column of the text, or a template over columns: {prompt}{response}<|end|>")

    def __post_init__(self) -> None:
        super().__post_init__()
        TextTemplate(self.text)
