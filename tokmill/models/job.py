"""Write a model for another tokenizer. Shared tokens keep their rows, and a new one is the mean of its old pieces."""

import fnmatch
import json
import math
from dataclasses import dataclass
from pathlib import Path

from tokmill.core.base import hub
from tokmill.core.base.errors import DataError, warn
from tokmill.core.base.filesystem import local_path, sha256_of
from tokmill.core.base.job import CardPart, Job, Metrics, picked
from tokmill.core.base.markdown import code
from tokmill.core.base.settings import out_setting, path_setting, setting
from tokmill.core.encode import model_folder
from tokmill.core.encode.sources import TOKENIZER_COPY, files_in, is_hub_id, load_tokenizer
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.engine.ordered import thread_map
from tokmill.core.store.folder import Folder, output_folder
from tokmill.core.store.manifest import Manifest
from tokmill.corpus.selection.copies import copy_seen
from tokmill.models import configs, verify
from tokmill.models.configs import GENERATION_CONFIG, MODEL_CONFIG, Config
from tokmill.models.readers import check_auto_tokenizer, llama_cpp_name
from tokmill.models.rows import RowSources, shared_ids
from tokmill.models.tables import row_count, vocabulary_tables
from tokmill.models.weights import INDEX, Tensor, Weights

# What else the model needs to load, and its terms. Other files, such as vocab.json, describe the old vocabulary.
_COPIED = ("*processor_config.json", "*.py", "LICEN[CS]E*", "NOTICE*", "USE_POLICY*")
_WEIGHTS = "model*.safetensors"
_SMALL_FILES = (*model_folder.FILES, GENERATION_CONFIG, INDEX, *_COPIED)


@dataclass(frozen=True, kw_only=True)
class Settings:
    model: str = path_setting("a model's folder, with safetensors weights, or its Hub id", positional=True)
    tokenizer: str = path_setting("the new tokenizer: a tokenizer.json, a folder with one, a Hub id or a tiktoken name")
    out: str = out_setting()
    pad_to_multiple_of: int | None = setting(
        None, "round the table's rows up to this (default: as the base, if that is padded)", least=1, most=2**16
    )


def run(settings: Settings) -> Metrics:
    with output_folder("transplant", settings) as folder:
        new, label = load_tokenizer(settings.tokenizer), settings.model
        base, details = _model_folder(label)
        config, weights = configs.read_config(base / MODEL_CONFIG), Weights(base, label)
        check_auto_tokenizer(new, config)
        tables = vocabulary_tables(weights.tensors, configs.vocab_size(config), label)
        old_rows = next(iter(tables.values())).shape[0]
        old = _own_tokenizer(base, old_rows, label)
        rows = row_count(new.highest_id + 1, old.highest_id + 1, old_rows, settings.pad_to_multiple_of)
        shared = shared_ids(old, new)

        configs.set_rows(config, old_rows, rows, label)
        _write_configs(folder, base, config, configs.TokenIds(old, new, shared), weights)
        _write_tokenizer(folder, old, new)

        sources = RowSources.between(old, new, shared, old_rows, rows)
        resized = {name: tensor.with_rows(rows) for name, tensor in tables.items()}
        added = _write_weights(folder, weights, resized, sources)
        folder.write_files(files_in(base, _COPIED))

        metrics = {
            "tokens": sources.counts | {"dropped": old.vocab_size - len(set(shared.values()))},
            "rows": {"before": old_rows, "after": rows},
            "parameters_added": added,
            "llama_cpp_pre_tokenizer": llama_cpp_name(new),
        }
        names = sorted({*files_in(base, _SMALL_FILES), *weights.files})
        inputs = dict(zip(names, thread_map(sha256_of, [base / name for name in names]), strict=True))
        return folder.finish(metrics, inputs=inputs, tokenizer=new.identity, details=details | {"tables": list(tables)})


def patterns_to_fetch(repo: str, commit: str) -> list[str]:
    """Return the patterns of a Hub model's files that are read. It often has its weights in other formats too."""
    names = [file.path for file in hub.repo_files(repo, commit, "model").values()]
    if lacking := [name for name in (MODEL_CONFIG, model_folder.MODEL, _WEIGHTS) if not fnmatch.filter(names, name)]:
        raise DataError(f"{repo}: has no {lacking[0]}; save the model with `transformers`, and name that folder")
    return [pattern for pattern in (_WEIGHTS, *_SMALL_FILES) if fnmatch.filter(names, pattern)]


def _model_folder(named: str) -> tuple[Path, dict[str, str]]:
    """Return the folder of a model, which is fetched if it is a Hub id, and what the manifest records of that."""
    folder, details = local_path(named), {}
    if not folder.exists() and is_hub_id(named):
        repo, _, revision = named.partition("@")
        folder = hub.model_snapshot(repo, revision or None, (_WEIGHTS, *_SMALL_FILES))
        details = {"source": repo, "commit": folder.name}
    if not (folder / MODEL_CONFIG).is_file():
        raise DataError(f"{named}: is no folder with a {MODEL_CONFIG}; name a model's folder, or a Hub id (owner/name)")
    return folder, details


def _own_tokenizer(base: Path, rows: int, label: str) -> Tokenizer:
    old = load_tokenizer(str(base))
    old.label = label
    if (highest := max(set(old.vocabulary.values()) - old.added.keys(), default=0)) >= rows:
        raise DataError(
            f"{label}: its tokenizer has id {highest:,}, and its table only {rows:,} rows; "
            "put back the tokenizer that the model was trained with, and name the new one with --tokenizer"
        )
    return old


def _write_configs(folder: Folder, base: Path, config: Config, ids: configs.TokenIds, weights: Weights) -> None:
    pad_id, found = config.get("pad_token_id"), {MODEL_CONFIG: config}
    if (base / GENERATION_CONFIG).is_file():
        found[GENERATION_CONFIG] = configs.read_config(base / GENERATION_CONFIG)
    config.pop("tokenizer_class", None)
    for name, each in found.items():
        ids.rewrite(each, name)
        folder.write_bytes(name, f"{json.dumps(each, indent=2)}\n".encode())  # Mamba 2's holds Infinity
    has_positions = any(name.endswith("embeddings.position_embeddings.weight") for name in weights.tensors)
    if has_positions and config.get("model_type") != "bert" and config.get("pad_token_id") != pad_id:
        raise DataError(
            f"{base}: may count positions from its pad token's id, as RoBERTa does; "
            f"use a tokenizer in which that id is still {pad_id}"
        )


def _write_tokenizer(folder: Folder, old: Tokenizer, new: Tokenizer) -> None:
    """Write the tokenizer beside the weights, and again in a folder of its own, for jobs not to depend on those."""
    # A class's default for a role, such as <|endoftext|>, would become a new token with no row.
    files = new.generic_files(unk_token=None, bos_token=None, eos_token=None, pad_token=None)
    for within in ("", f"{TOKENIZER_COPY}/"):
        folder.write_files(files, within)
        copy_seen(folder, new, within + model_folder.SEEN)
    if old.chat_templates and not new.chat_templates:
        warn(f"{new.label} has no chat template, so the model loses its own; train it with --chat-template")
    if old.named_token("eos") and not new.named_token("eos"):
        warn(f"{new.label} has no EOS to stop generation; name one as eos_token in its {model_folder.CONFIG}")


def _write_weights(folder: Folder, weights: Weights, resized: dict[str, Tensor], sources: RowSources) -> int:
    """Write each file of weights and their index, and return the number of stored parameters that were added."""
    for name in weights.files:
        weights.write(name, folder.create(name), resized, sources.rows_of)
    added = sum(math.prod(tensor.shape) - math.prod(weights.tensors[name].shape) for name, tensor in resized.items())
    if weights.index:
        totals = {"total_size": sum(tensor.size for tensor in (weights.tensors | resized).values())}
        folder.write_json(INDEX, {"metadata": totals, "weight_map": weights.index.weight_map})
    return added


def summary(metrics: Metrics) -> str:
    tokens, rows, name = metrics["tokens"], metrics["rows"], metrics["llama_cpp_pre_tokenizer"]
    advice = f"if its converter does not know this tokenizer, give it the pre-tokenizer {name}"
    return (
        f"{rows['before']:,} -> {rows['after']:,} rows, {metrics['parameters_added']:+,} parameters\n"
        f"tokens: {tokens['kept']:,} kept + {tokens['from_pieces']:,} from their old pieces + "
        f"{tokens['without_pieces']:,} from the mean of all rows; {tokens['dropped']:,} dropped\n"
        f"llama.cpp: {advice if name else 'none of its pre-tokenizers is known to split text as this tokenizer does'}"
    )


def card_part(folder: str, manifest: Manifest) -> CardPart:
    details, lines = manifest["details"], summary(manifest["metrics"]).splitlines()
    about = f"{code(folder)} is a model for this tokenizer, not yet trained with it:"
    sections = {"Tokenizer": [about, "\n".join(f"- {line}" for line in lines)]}
    if "commit" in details:
        sections["Sources"] = [f"{code(folder)} starts from {code(details['source'])}, at {code(details['commit'])}."]
    return CardPart(sections=sections)


JOB = Job(
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    headline=picked("parameters_added"),
    verify=verify.faults,
    card=card_part,
)
