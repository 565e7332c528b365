"""A data repository's `requirements.txt`: the versions that made its bytes."""

import json
import re
from importlib import metadata
from pathlib import Path

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.version import VERSION

REQUIREMENTS = "requirements.txt"

_HEADER = "# The versions that decide this repository's bytes. `tokmill upgrade` renews them.\n"
_LIBRARIES = ("dvc", "gigatoken", "jinja2", "numpy", "pyarrow", "tiktoken", "tokenizers", "zstandard")
_PIN = re.compile(r"^([\w-]+)(?:==| @ \S+ +# )(\S+)", re.MULTILINE)


def installed_pins() -> str:
    origin = _origin()
    own = f"tokmill @ {origin}  # {VERSION}" if origin else f"tokmill=={VERSION}"
    return _HEADER + "".join(f"{pin}\n" for pin in (own, *(f"{n}=={metadata.version(n)}" for n in _LIBRARIES)))


def renewed_pins(root: Path) -> str:
    """The installed pins, then the lines that the user added."""
    ours = re.compile(rf"({'|'.join(('tokmill', *_LIBRARIES))})\s*(==|@)")
    lines = (root / REQUIREMENTS).read_text("utf-8-sig").splitlines()
    return installed_pins() + "".join(f"{line}\n" for line in lines if not ours.match(line) and line != _HEADER.strip())


def read_pins(root: Path) -> dict[str, str]:
    path = root / REQUIREMENTS
    return dict(_PIN.findall(path.read_text("utf-8-sig", "replace"))) if path.is_file() else {}


def check_pins(root: Path) -> None:
    """tokmill's own repository pins no tokmill: there the code is a dep of each stage."""
    pins = read_pins(root)
    if "tokmill" not in pins:
        return
    # DVC is pinned for CI's sake, and decides no byte.
    found = {"tokmill": VERSION} | {name: metadata.version(name) for name in _LIBRARIES if name != "dvc"}
    if others := [
        f"{name} is {version}, not {pins[name]}"
        for name, version in found.items()
        if pins.get(name, version) != version
    ]:
        raise SettingsError(
            f"{REQUIREMENTS} pins other versions than are installed ({'; '.join(others)}), which may give other bytes; "
            f"run `pip install -r {REQUIREMENTS}` to go back, or `tokmill upgrade` to move on"
        )


def _origin() -> str | None:
    """Where pip installed tokmill from, unless that was an index."""
    try:
        recorded = json.loads(metadata.distribution("tokmill").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return None
    if vcs := recorded.get("vcs_info"):
        return f"{vcs['vcs']}+{recorded['url']}@{vcs['commit_id']}"
    url: str | None = recorded.get("url")
    return url
