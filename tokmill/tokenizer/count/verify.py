"""What `verify --input` needs to know of counting."""

from tokmill.core.base.metrics import metric_key
from tokmill.core.read.files import InputFile
from tokmill.core.store.manifest import Manifest


def is_past_the_cap(file: InputFile, read: list[InputFile], manifest: Manifest) -> bool:
    """Whether `--sampling head` had filled the cap of this file's source before it came to the file."""
    settings, names = manifest["settings"], [each.name for each in read if each.source == file.source]
    if not names or not settings.get("cap_per_source") or settings["sampling"] != "head":
        return False
    counted = manifest["metrics"]["sources"].get(metric_key(file.source), {}).get("bytes", 0)
    return bool(counted >= settings["cap_per_source"] and file.name > names[-1])
