"""Files from the Hugging Face Hub, with its failures as our messages."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from tokmill.base.errors import DataError, TokmillError, first_line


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
            f"{repo}: no such path here, and the Hub did not give it ({first_line(error)}); "
            "check the name and the network"
        ) from None


def model_file(repo: str, name: str, revision: str | None) -> Path | None:
    """A file of a model repository through the Hub's cache, or None where the repository lacks it."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    with naming_hub_faults(repo):
        try:
            return Path(hf_hub_download(repo, name, revision=revision))
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.LocalEntryNotFoundError:
            # Offline, an optional file is missing from a snapshot that is otherwise cached.
            if name != "tokenizer.json" and isinstance(
                try_to_load_from_cache(repo, "tokenizer.json", revision=revision), str
            ):
                return None
            raise
