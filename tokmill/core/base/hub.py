"""Files from the Hugging Face Hub, with its failures as our messages."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tokmill.core.base import web
from tokmill.core.base.errors import DataError, TokmillError, first_line


@contextlib.contextmanager
def naming_hub_faults(repo: str) -> Iterator[None]:
    """Turn what the Hub's client raises within the block into one message about `repo`."""
    from huggingface_hub import errors

    try:
        yield
    except TokmillError:
        raise
    except errors.RevisionNotFoundError:
        raise DataError(f"{repo}: the Hub has no such revision; check the branch, tag or commit") from None
    except errors.GatedRepoError:
        raise DataError(f"{repo}: is gated; accept its terms on the Hub, and {web.LOG_IN}") from None
    except errors.RepositoryNotFoundError:
        raise DataError(
            f"{repo}: no such path here, and no such repository on the Hub; check it or, if it is private, {web.LOG_IN}"
        ) from None
    except Exception as error:  # the client raises its transport's errors as they are
        raise DataError(
            f"{repo}: no such path here, and the Hub did not give it ({web.safe(first_line(error))}); "
            "check the name and the network"
        ) from None


def model_snapshot(repo: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """Fetch the files of a model that match `patterns`, and return their folder, which is named for the commit."""
    from huggingface_hub import errors
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined, unused-ignore]

    def snapshot(at: str | None) -> Path:
        return Path(_api().snapshot_download(repo, revision=at, allow_patterns=list(patterns)))

    with naming_hub_faults(repo), disable_progress_bars():
        try:
            return snapshot(revision)
        except errors.LocalEntryNotFoundError:  # the client asks for a branch's commit only once, then tries its cache
            return snapshot(resolve_revision(repo, revision, "model"))


def is_commit(revision: str | None) -> bool:
    return re.fullmatch("[0-9a-f]{40}", revision or "") is not None


def resolve_revision(source: str, revision: str | None, repo_type: str = "dataset") -> str:
    """Return the commit of a branch, a tag or a ref such as `refs/convert/parquet`. A commit needs no network."""
    if revision and is_commit(revision):
        return revision
    with naming_hub_faults(source):
        ask = functools.partial(_api().repo_info, source, revision=revision or "main", repo_type=repo_type, timeout=60)
        commit = str(web.retried(source, ask).sha)
    if not is_commit(commit):
        raise DataError(f"{source}: the Hub named no commit for {revision or 'main'}; check HF_ENDPOINT")
    return commit


def repo_files(source: str, commit: str, repo_type: str) -> dict[str, Any]:
    """Return each file's `RepoFile`, by its URL."""
    from huggingface_hub import hf_hub_url

    api = _api()
    with naming_hub_faults(source):
        return {
            hf_hub_url(source, entry.path, repo_type=repo_type, revision=commit, endpoint=api.endpoint): entry
            for entry in api.list_repo_tree(source, recursive=True, revision=commit, repo_type=repo_type)
            if hasattr(entry, "blob_id")  # folders have none
        }


def _api() -> Any:
    from huggingface_hub import HfApi

    return HfApi(endpoint=web.hub_address(), token=web.token())
