"""Warnings: what took over half of a source, its likely cause, and the remedy."""

from collections import Counter
from collections.abc import Iterator

from tokmill.core.base.errors import printable
from tokmill.corpus.clean.dedup import EXACT_COPY, NEAR_COPY
from tokmill.corpus.clean.quality_rules import ENGLISH_STOP_WORDS, LIMITS, PRESETS, Rules
from tokmill.corpus.clean.screening import BLOCKED, BLOCKED_COPY, WHERE
from tokmill.corpus.clean.settings import Settings
from tokmill.corpus.clean.survey import Survey
from tokmill.corpus.clean.verdicts import BENCHMARK, EMPTY, LANGUAGE, STRIPPED, Verdicts, step_of
from tokmill.corpus.signals.quality import OF_SPACED_WORDS

_NAMED = 3  # sources in one warning
_ALL_RULES = "the rules together"
_BY_LANGUAGE = ("min_stop_words", "min_word_length", "max_word_length", "min_letter_words", _ALL_RULES)
_CAUSES = {
    BLOCKED: "See in removed.parquet whether domains, URLs or ids are listed; an id counts in every source",
    BLOCKED_COPY: "It is a mirror of what is blocked, or shares a template with it; removed.parquet lists its pages",
    WHERE: "See the conditions in removed.parquet; a null is neither above nor below a limit",
    EMPTY: "The text may be in another column; name it with --text",
    STRIPPED: "Its documents have no line of their own; raise --repeated-lines",
    "only_repeated_passages": "Earlier documents have all of its text; if it is the better source, --prefer it",
    BENCHMARK: "It may be the benchmark itself, or share a template with it; name the items with --against-text",
    EXACT_COPY: "It may have been added twice, or --text may name a field that records share; else use --dedup none",
    NEAR_COPY: "Its documents may come from one template; raise --similarity, or try --repeated-lines or --dedup exact",
    "max_mojibake": "It was decoded in the wrong encoding when it was made; export it again, or check --encoding",
    "max_unreadable": "Its letters were lost in decoding, or it is no text; export it again, or check --encoding",
    "max_curly_brackets": "It may hold code or LaTeX, which FineWeb leaves out",
    "max_lorem_ipsum": "It may be pages of a template, with filler for text",
    "max_line_length": "It may be prose or data, and no code",
    "min_words": "Its records are short; if a file is one document, use --whole-files",
}
_OF_LAYOUT = "It may be no prose: tables, verse, code, or lines that are broken as in print"


def warnings_of(verdicts: Verdicts, survey: Survey, settings: Settings) -> list[str]:
    """Return the warnings, one for all sources with the same trouble."""
    shares: dict[tuple[str, str], list[str]] = {}
    for source, records in sorted(survey.records.items()):
        for what, count in _heavy(records, verdicts.beyond[source]):
            advice = _advice(what, verdicts.rules[source], survey.languages[source])
            shares.setdefault((what, advice), []).append(f"{count / records.total():.0%} of {source}")
    found = []
    for (what, advice), each in shares.items():
        verb = "drop" if what == _ALL_RULES else "drops"
        source = each[0].partition(" of ")[2] if len(each) == 1 else "SOURCE"
        found.append(f"{what} {verb} {_listed(each)}. {advice.replace('SOURCE', source)}")
    unspaced = [
        f"{count:,} of {source}"
        for source, count in sorted(verdicts.unspaced.items())
        if 2 * count > survey.records[source].total()
        and any(limit[4:] in OF_SPACED_WORDS for limit in verdicts.rules[source].limits)
    ]
    if unspaced:
        found.append(f"limits on words are not applied to records that are written without spaces: {_listed(unspaced)}")
    chats, sources = sorted(+survey.conversations), list(verdicts.rules)
    lines, passages = (settings.limits(name, sources) for name in ("repeated_lines", "repeated_passages"))
    ours = {name: {key: at for key, at in verdicts.rules[name].limits.items() if key in LIMITS} for name in chats}
    if chats := [name for name in chats if lines[name] or passages[name] or ours[name] not in (PRESETS["basic"], {})]:
        flags = "--repeated-passages, --rules and --repeated-lines"
        found.append(f"{flags} are for documents, and leave conversations alone: {_listed(chats)}")
    if (pairs := verdicts.contradictions) is not None and len(pairs):
        places = [" and ".join(map(verdicts.where, pair)) for pair in pairs[:_NAMED].tolist()]
        found.append(f"{len(pairs):,} time(s), two pairs prefer opposite replies; all stay. See {'; '.join(places)}")
    return list(map(printable, found))


def _heavy(records: Counter[str], beyond: Counter[str]) -> Iterator[tuple[str, int]]:
    """Yield what drops over half of a source. A limit counts all that it would drop alone, as another may hide it."""
    half = records.total() / 2
    own = {reason: count for reason, count in records.items() if reason not in ("kept", "bad")}
    heavy = {reason: count for reason, count in (own | dict(beyond)).items() if count > half}
    if "min_words" in heavy:  # short texts break most other limits too
        heavy = {reason: count for reason, count in heavy.items() if reason == "min_words" or reason not in beyond}
    yield from heavy.items()
    by_rules = sum(count for reason, count in own.items() if reason in beyond)
    if by_rules > half and not heavy:
        yield _ALL_RULES, by_rules


def _advice(what: str, rules: Rules, languages: Counter[str]) -> str:
    spoken = max(sorted(languages), key=languages.__getitem__, default="en")
    if what == LANGUAGE:
        return f"Its commonest language is {spoken}; if that is wanted, add it to --language"
    if what in rules.limits and what not in LIMITS:
        return "If that is too much, choose another limit from report.html"
    if what != _ALL_RULES and step_of(what) != "rules":
        return _CAUSES.get(what, "That is a reason of your filter; see its examples in report.html")
    milder = "none" if rules.preset == "basic" else "basic"
    remedy = f"--rules SOURCE={milder}" if what == _ALL_RULES else f"--rules SOURCE.{what}=off"
    is_english = rules.preset in ("gopher", "fineweb") and rules.stop_words == ENGLISH_STOP_WORDS
    if what in _BY_LANGUAGE and is_english and spoken != "en":
        english = "stop words" if what == "min_stop_words" else "limits"
        remedy = "add --rules SOURCE=FILE.yml with its FineWeb-2 settings file, or SOURCE=basic"
        return f"The {english} are for English, and its language is {spoken}; {remedy}"
    if what == "min_stop_words":
        return f"It may be in another language than the stop words; its commonest is {spoken}. Else add {remedy}"
    cause = _CAUSES.get(what, _OF_LAYOUT if rules.preset != "basic" else "It may be no text")
    return f"{cause}. Choose a limit from report.html, or add {remedy}"


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more sources" if len(names) > _NAMED else "")
