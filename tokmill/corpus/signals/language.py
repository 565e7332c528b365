"""Identify the language of a text, with py3langid's model.

The package scores 1.3 MB a second. The kernel walks the same automaton over the same weights more than ten times as
fast, and in whole numbers, so that every machine gives the same answer.
"""

import functools
import io
import re
import threading
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import py3langid
import xxhash
from py3langid.modelio import load_model

from tokmill.core.base import cache
from tokmill.core.base.errors import SettingsError, excerpt
from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.kernel_intrinsics import prefetch
from tokmill.core.base.ragged import Texts
from tokmill.core.base.utf8 import code_point, load_table

UNKNOWN = "zxx"  # the model's label for what is no language, and ours for a text whose script belies its label
SPANS, SPAN_BYTES = 3, 300  # of a long text, only so much is looked at

_WEIGHT_SCALE, _COUNT_SCALE = 512, 128  # the first holds the model's 16-bit floats exactly; no sum passes 2**31

# ISO 639-3 for the model's two-letter labels: the language, then the main varieties that FLORES and FineWeb-2 name.
_LONG_CODES = """
af:afr am:amh an:arg ar:ara,arb as:asm az:aze,azj ba:bak be:bel bg:bul bn:ben br:bre bs:bos ca:cat cs:ces cy:cym da:dan
de:deu dz:dzo el:ell en:eng eo:epo es:spa et:est,ekk eu:eus fa:fas,pes fi:fin fo:fao fr:fra fy:fry ga:gle gd:gla gl:glg
gu:guj ha:hau he:heb hi:hin hr:hrv ht:hat hu:hun hy:hye id:ind ig:ibo is:isl it:ita ja:jpn jv:jav ka:kat kk:kaz km:khm
kn:kan ko:kor ku:kur,kmr ky:kir la:lat lb:ltz lg:lug ln:lin lo:lao lt:lit lv:lav,lvs mg:mlg,plt mk:mkd ml:mal mn:mon,khk
mr:mar ms:msa,zsm mt:mlt my:mya ne:nep,npi nl:nld nn:nno no:nor,nob,nb oc:oci om:orm,gaz or:ori,ory pa:pan pl:pol
ps:pus,pbt pt:por qu:que,quy ro:ron ru:rus rw:kin sa:san se:sme si:sin sk:slk sl:slv sn:sna so:som sq:sqi,als sr:srp
st:sot sv:swe sw:swa,swh ta:tam te:tel tg:tgk th:tha tk:tuk tl:tgl,fil tr:tur tt:tat ug:uig uk:ukr ur:urd uz:uzb,uzn
vi:vie vo:vol wa:wln xh:xho yo:yor zh:zho,cmn zu:zul kik:ki gug:gn,grn
"""
# What the model takes 2% or more of a language's sentences for, in FLORES or HPLT's labelled pages. Neither has Wu.
_TAKEN_FOR = {"ar": "ary arz", "ary": "ar", "arz": "ar", "bs": "hr", "hr": "bs"}
_TAKEN_FOR |= {"zh": "wuu yue", "wuu": "zh", "yue": "zh"}
_TAKEN_FOR_IF_SHORT = {"fuv": "ha", "id": "ms", "mr": "gom", "ms": "id", "nn": "no", "no": "nn", "xh": "zu"}
# The model's languages in each script, by its ISO 15924 code. One that is not named here is written in Latin letters.
LANGUAGES = {
    "Arab": "ace ar ary arz az fa ha kk ku ky ms ps sdh ug ur uz uzs",
    "Cyrl": "az ba be bg bs crh kk ky mk mn ru sr tg tk tt uk uz",
    **{"Armn": "hy", "Beng": "as bn", "Deva": "gom hi mr ne sa", "Ethi": "am", "Geor": "ka", "Grek": "el grc"},
    **{"Gujr": "gu", "Guru": "pa", "Hang": "ko", "Hani": "ja ko wuu yue zh", "Hebr": "hbo he", "Hira": "ja"},
    **{"Kana": "ja", "Khmr": "km", "Knda": "kn", "Laoo": "lo", "Mlym": "ml", "Mymr": "my", "Orya": "or"},
    **{"Sinh": "si", "Taml": "ta", "Telu": "te", "Thai": "th", "Tibt": "dz"},
}
_ALSO_LATIN = "ace az bs crh gom ha kk ku ms sr tk tt uz"
_LATIN = 1  # in the table, 0 is no letter; LANGUAGES' scripts follow, and the last number is for any other
_CODE = re.compile(r"([a-z]{2,3})([_-]([a-z]{4}|[a-z]{2}))?")
_MODEL_FILE = Path(py3langid.__file__).parent / "data/model.npz.xz"
_loading = threading.Lock()


@dataclass(frozen=True)
class _Model:
    labels: list[str]
    moves: Array  # [row, byte] is the next state
    states: Array  # [state] is its row of moves, and its feature or -1
    weights: Array  # [feature, label]
    priors: Array


def labels() -> list[str]:
    """Return the label of each result of `identify`: the model's labels for long texts, then again for short ones."""
    return _model().labels * 2


def foreign(found: Array, wanted: Sequence[str]) -> Array:
    """Return a mask of the results of `identify` that are no wanted label, nor one that the model confuses with it."""
    if_long = [*wanted, *(other for label in wanted for other in _TAKEN_FOR.get(label, "").split())]
    if_short = [*if_long, *(other for label in wanted for other in _TAKEN_FOR_IF_SHORT.get(label, "").split())]
    is_foreign = np.array([label not in kept for kept in (if_long, if_short) for label in _model().labels])
    return is_foreign.take(found)


def label_of(code: str) -> str:
    """Return the model's label for a language code: 'pl', 'pol' and 'pol_Latn' are all 'pl'."""
    shorter = {long: entry.split(":")[0] for entry in _LONG_CODES.split() for long in entry.split(":")[1].split(",")}
    found = _CODE.fullmatch(code.strip().lower())
    if found and (label := shorter.get(found[1], found[1])) in labels():
        return label
    raise SettingsError(
        f"language: the model does not know {excerpt(code)}. Give a code such as pl, pol or pol_Latn; "
        f"it knows {' '.join(sorted(set(labels())))}"
    )


def identify(texts: Texts) -> Array:
    """Return each text's language, as an index into `labels()`."""
    model, samples = _model(), Texts.of(map(sample_of, texts.views()))
    found = np.full(len(texts), model.labels.index(UNKNOWN), np.int16)
    most = int(samples.lengths.max(initial=0)) + 1
    damped = np.rint(np.log1p(np.arange(most)) * _COUNT_SCALE).astype(np.int16)
    counts, met = np.zeros(len(model.weights), np.int32), np.empty(most + 8, np.int32)
    scores = np.empty_like(model.priors)
    arrays = (model.moves, model.states, model.weights, model.priors)
    _classify(samples.values, samples.offsets, *arrays, damped, counts, met, scores, found)
    found[~is_written_as(samples, found, tuple(model.labels))] = model.labels.index(UNKNOWN)
    found[texts.lengths < SPANS * SPAN_BYTES] += len(model.labels)
    return found


def sample_of(text: memoryview) -> str:
    """Return a few evenly spread spans of the text, in lower case, as the model knows few words in capitals."""
    spans = [text]
    if len(text) > SPANS * SPAN_BYTES:
        starts = ((2 * at + 1) * len(text) // (2 * SPANS) - SPAN_BYTES // 2 for at in range(SPANS))
        spans = [text[start : start + SPAN_BYTES] for start in starts]
    return unicodedata.normalize("NFC", " ".join(str(span, "utf-8", "ignore") for span in spans).lower())


@functools.cache
def model_hash() -> str:
    return xxhash.xxh3_128_hexdigest(_MODEL_FILE.read_bytes())


def _model() -> _Model:
    with _loading:
        return _loaded()


@functools.cache
def _loaded() -> _Model:
    """Load the model's arrays from the user's cache, as unpacking the package's file takes 0.8 s."""
    name = f"languages/{model_hash()}-{_WEIGHT_SCALE}-{_COUNT_SCALE}"
    if (stored := cache.recall(name)) is None:
        cache.remember(name, stored := _unpacked())
    stream, arrays = io.BytesIO(stored), []
    while stream.tell() < len(stored):
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        arrays.append(np.ndarray(shape, dtype, stored, stream.tell()))
        stream.seek(arrays[-1].nbytes, io.SEEK_CUR)
    return _Model(arrays[-1].tolist(), *arrays[:-1])


def _unpacked() -> bytes:
    weights, priors, names, moves, rows, features = load_model(_MODEL_FILE)
    stream = io.BytesIO()
    for array in (
        np.asarray(moves, np.uint32).reshape(-1, 256),
        np.stack([np.asarray(rows, np.int32), np.asarray(features, np.int32)], axis=1),
        np.rint(weights.astype(np.float32) * _WEIGHT_SCALE).astype(np.int16),
        np.rint(priors.astype(np.float64) * _WEIGHT_SCALE * _COUNT_SCALE).astype(np.int32),
        np.array(names),
    ):
        np.save(stream, np.ascontiguousarray(array))
    return stream.getvalue()


@kernel
def _classify(
    data: Array, offsets: Array, moves: Array, states: Array, weights: Array, priors: Array,
    damped: Array, counts: Array, met: Array, scores: Array, found: Array,
) -> int:  # fmt: skip
    for row in range(len(offsets) - 1):
        state = distinct = 0
        for byte in data[offsets[row] : offsets[row + 1]]:
            state = moves[states[state, 0], byte]
            feature = states[state, 1]
            if feature >= 0:
                met[distinct] = feature
                distinct += counts[feature] == 0
                counts[feature] += 1
        for label in range(len(priors)):
            scores[label] = priors[label]
        for index in range(distinct):
            ahead = weights[met[min(index + 8, distinct - 1)]]
            for label in range(0, len(priors) + 31, 32):
                prefetch(ahead, label)
            own, times = weights[met[index]], damped[counts[met[index]]]
            counts[met[index]] = 0
            for label in range(len(priors)):
                scores[label] = np.int32(scores[label] + np.int32(own[label]) * np.int32(times))
        best = 0
        for label in range(len(priors)):
            best = label if scores[label] > scores[best] else best
        if distinct:
            found[row] = best
    return 0


def is_written_as(texts: Texts, found: Array, labels: tuple[str, ...]) -> Array:
    """Return a mask of the texts that have letters of their language, `labels[found]`, and no more of other scripts.

    The model sees only bytes, and takes Santali for Amharic. Latin letters count against no language, as names, links
    and code are written in them everywhere.
    """
    fits = np.zeros(len(texts), bool)
    _check(texts.values, texts.offsets, found, *_tables(labels), fits)
    return fits


@functools.cache
def _tables(labels: tuple[str, ...]) -> tuple[Array, Array]:
    """Return each code point's script, and for each label a mask of its scripts."""
    others = [np.isin(labels, named.split()) for named in LANGUAGES.values()]
    latin, none = ~np.any(others, axis=0) | np.isin(labels, _ALSO_LATIN.split()), np.zeros(len(labels), bool)
    return load_table(Path(__file__).with_name("writing_systems.json")), np.stack([none, latin, *others, none], axis=1)


@kernel
def _check(data: Array, offsets: Array, found: Array, scripts: Array, uses: Array, fits: Array) -> int:
    for row in range(len(offsets) - 1):
        at, own, other, used = offsets[row], 0, 0, uses[found[row]]
        while at < offsets[row + 1]:
            point, at = code_point(data, at)
            script = scripts[np.uint64(point)]
            own, other = own + used[script], other + ((script > _LATIN) & ~used[script])
        fits[row] = own >= max(other, 1)
    return 0
