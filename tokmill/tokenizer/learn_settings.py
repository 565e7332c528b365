"""The settings of learning, which `learn`, `train` and `sweep` share."""

import functools
import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from tokmill.core.base.errors import SettingsError, excerpt, first_line, suggest
from tokmill.core.base.metrics import metric_key
from tokmill.core.base.settings import setting
from tokmill.core.text.chat_template import CHATML, MARKERS, is_jinja, read_template
from tokmill.core.text.patterns import PATTERNS
from tokmill.tokenizer.bpe.start import Start


@dataclass(frozen=True, kw_only=True)
class SizeSettings:
    vocab_size: int = setting(32768, "tokens in all, special ones too", least=1, most=2**24)


@dataclass(frozen=True, kw_only=True)
class LearnSettings:
    min_frequency: int = setting(2, "rarer pairs are not merged", least=0, most=2**48)
    max_token_length: int | None = setting(
        None, "as in BpeTrainer: tokens have fewer bytes than this, but may always have two", least=1, most=2**31
    )
    superwords: float = setting(
        0.0, "the last share of the vocabulary, such as 0.2, is learned across spaces", least=0, most=1
    )
    eos: str | None = setting(None, "the special token that ends a text (default: <|end|>, else <|endoftext|>)")
    pad: str | None = setting(None, "the special token that pads (default: <|pad|>, if it is one)")
    bos: str | None = setting(None, "the special token that the tokenizer puts before each text")
    reserved: int = setting(0, "spare special tokens to add, within vocab_size", least=0, most=2**16)
    chat_template: str | None = setting(
        None, "saved with the tokenizer: chatml, Jinja text or, outside params.yaml, a file of it"
    )
    weights: dict[str, float] = setting({}, "multiplies a source's counts: wiki=3,law=0.5", least=0)
    objective: Literal["frequency", "parity"] = setting(
        "frequency", "merge the most frequent pair of all, or of the source that is compressed worst so far"
    )

    def added_specials(self, present: Collection[str]) -> list[str]:
        """Return the special tokens that these settings ask for, beyond those that a vocabulary has."""
        spare = (f"<|reserved_special_token_{number}|>" for number in itertools.count())
        markers = [marker for marker in MARKERS if self.chat_template == "chatml" and marker not in present]
        return [*markers, *itertools.islice((token for token in spare if token not in present), self.reserved)]

    @functools.cached_property
    def template_source(self) -> str | None:
        named = self.chat_template
        if named is None or named == "chatml":
            return named and CHATML
        import jinja2

        source = named if is_jinja(named) else read_template(named)
        as_plain_jinja = re.sub(r"(\{%[-+]?\s*(?:end)?)generation\b", r"\1with", source)  # a tag of transformers'
        try:
            source.encode()
            jinja2.Environment(extensions=["jinja2.ext.loopcontrols"]).parse(as_plain_jinja)
        except (jinja2.TemplateSyntaxError, RecursionError, UnicodeError) as error:
            line = getattr(error, "lineno", 1)
            raise SettingsError(f"chat_template is not valid Jinja, at its line {line}: {first_line(error)}") from None
        return source

    def check_for_stage(self) -> None:
        if self.chat_template not in (None, "chatml") and not is_jinja(str(self.chat_template)):
            raise SettingsError(
                f"chat_template must be chatml or Jinja text, not {excerpt(self.chat_template)}; "
                "DVC would miss a change to a file, so paste its text after `|`"
            )

    def check_against(self, start: Start, size: int, pattern: str) -> None:
        vocabulary = start.vocabulary
        if size < (least := len(vocabulary.tokens)):
            reason = "as it counts the extended tokenizer's ids too"
            reason = reason if vocabulary.merges else "for 256 bytes and the special tokens"
            raise SettingsError(f"vocab_size must be at least {least}, {reason}")
        for role, token in (("eos", self.eos), ("pad", self.pad), ("bos", self.bos)):
            if token is not None and token not in vocabulary.specials:
                specials = list(vocabulary.specials[:20])
                raise SettingsError(f"{role} {token!r} is not among the special tokens {specials}; add it there")
        if self.objective == "parity" and self.weights:
            raise SettingsError("weights do nothing under objective parity, which balances the sources; drop one")
        if self.objective == "parity" and self.superwords:
            raise SettingsError("superwords are learned by frequency, which would undo objective parity; drop one")
        if self.superwords and pattern not in PATTERNS:
            raise SettingsError(f"superwords need a named pattern, one of {', '.join(PATTERNS)}")
        _ = self.template_source  # a faulty one is refused before the corpus is read

    def weights_of(self, sources: Collection[str]) -> Sequence[float]:
        weights = {metric_key(name): weight for name, weight in self.weights.items()}
        for name in weights:
            if name not in sources:
                raise SettingsError(f"weights names {name!r}, which is no source trained on; {suggest(name, sources)}")
        if not any(weights.get(name, 1) for name in sources):
            raise SettingsError("weights are 0 for every source, which leaves nothing to learn from")
        return [weights.get(name, 1) for name in sources]
