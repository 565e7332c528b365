"""Files from the Hugging Face Hub, with its failures as our messages."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tokmill.core.base.errors import DataError, TokmillError, first_line

_TIMEOUT_SECONDS = 60


@contextlib.contextmanager
def naming_hub_faults(repo: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except TokmillError:
        raise
    except errors.RevisionNotFoundError:
        raise DataError(f"{repo}: the Hub has no such revision; check the branch, tag or commit") from None
    except errors.GatedRepoError:
        raise DataError(f"{repo}: is gated; accept its terms on the Hub and set HF_TOKEN") from None
    except errors.RepositoryNotFoundError:
        raise DataError(
            f"{repo}: no such path here, and no such repository on the Hub; check it, or set HF_TOKEN if it is private"
        ) from None
    except Exception as error:  # the client raises its transport's errors as they are
        raise DataError(
            f"{repo}: no such path here, and the Hub did not give it ({without_token(first_line(error))}); "
            "check the name and the network"
        ) from None


def model_snapshot(repo: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """The folder of the Hub's cache, named for its commit, with the files of a model that match `patterns`."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined, unused-ignore]

    with naming_hub_faults(repo), disable_progress_bars():
        return Path(snapshot_download(repo, revision=revision, allow_patterns=list(patterns)))


def is_commit(revision: str | None) -> bool:
    return re.fullmatch("[0-9a-f]{40}", revision or "") is not None


def resolve_revision(source: str, revision: str | None, repo_type: str = "dataset") -> str:
    """The commit of a branch, a tag or a ref such as `refs/convert/parquet`. A commit needs no network."""
    if revision and is_commit(revision):
        return revision
    with naming_hub_faults(source):
        commit = (
            _api().repo_info(source, revision=revision or "main", repo_type=repo_type, timeout=_TIMEOUT_SECONDS).sha
        )
    if not is_commit(commit):
        raise DataError(f"{source}: the Hub named no commit for {revision or 'main'}; check HF_ENDPOINT")
    return str(commit)


def repo_files(source: str, commit: str, repo_type: str) -> dict[str, Any]:
    """Each file's `RepoFile`, by its URL."""
    from huggingface_hub import hf_hub_url

    api = _api()
    with naming_hub_faults(source):
        return {
            hf_hub_url(source, entry.path, repo_type=repo_type, revision=commit, endpoint=api.endpoint): entry
            for entry in api.list_repo_tree(source, recursive=True, revision=commit, repo_type=repo_type)
            if hasattr(entry, "blob_id")  # folders have none
        }


def request_headers() -> dict[str, str]:
    """With the user's token, so for the Hub alone."""
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined, unused-ignore]

    return dict(build_hf_headers(library_name="tokmill"))


def without_token(message: str) -> str:
    """A server or an HTTP library may quote the header that it refuses."""
    from huggingface_hub import get_token

    token = get_token()
    return message.replace(token, "***") if token else message


def _api() -> Any:
    from huggingface_hub import HfApi

    # The library reads this variable only when it is imported.
    return HfApi(endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None)
