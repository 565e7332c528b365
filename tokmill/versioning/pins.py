"""The versions that make a data repository's bytes.

`requirements.txt` installs them, beside the user's own packages. `stages/versions.txt` holds them alone, with a hash of
tokmill's code, and is a dep of every stage.
"""

import hashlib
import json
import re
from importlib import metadata
from pathlib import Path

from tokmill.core.base.decoding import decode
from tokmill.core.base.errors import SettingsError
from tokmill.core.base.version import LIBRARIES, VERSION

REQUIREMENTS = "requirements.txt"
VERSIONS = "stages/versions.txt"

_HEADER = "# The versions that decide this repository's bytes. `tokmill upgrade` renews them.\n"
_PIN = re.compile(r"^([\w.-]+)(?:\[[^]]*\])?(?: *== *| *@ *\S+ +# )([^\s;]+)", re.MULTILINE)
_REQUIREMENT = re.compile(r"(?P<name>[\w.-]+)(?P<extras>\[[^]]*\])? *(?P<pin>(?:==|@) *[^\s;]+)(?P<rest>.*)")


def code_hash(package: Path = Path(__file__).parents[1]) -> str:
    """Hash tokmill's source and tables, alike for a checkout and for the wheel built from it."""
    digest = hashlib.sha256()
    names = (path.relative_to(package) for path in package.rglob("*") if path.is_file())
    for name in sorted(name.as_posix() for name in names if _is_code(name)):
        digest.update(name.encode() + hashlib.sha256((package / name).read_bytes()).digest())
    return digest.hexdigest()[:16]


def installed_versions() -> dict[str, str]:
    return {"tokmill": f"{VERSION}+{code_hash()}"} | {name: metadata.version(name) for name in LIBRARIES}


def versions_text(versions: dict[str, str]) -> str:
    header = "# Written by tokmill. Each of its stages runs again when this file changes.\n"
    return header + "".join(f"{name}=={version}\n" for name, version in versions.items())


def requirements_text(earlier: str = _HEADER) -> str:
    """Renew tokmill's pins in a requirements.txt. The user's lines, extras and comments stay where they are."""
    origin = _origin()
    pins = {"tokmill": f" @ {origin}  # {VERSION}" if origin else f"=={VERSION}"}
    pins |= {name: f"=={metadata.version(name)}" for name in ("dvc", *LIBRARIES)}  # DVC decides no byte, but CI runs it
    lines, missing = [], dict(pins)
    for line in earlier.splitlines():
        if (found := _REQUIREMENT.fullmatch(line)) and (name := found["name"].lower()) in pins:
            rest = re.sub(r"^ +# \d\S*", "", found["rest"]) if found["pin"].startswith("@") else found["rest"]
            line = name + (found["extras"] or "") + pins[name] + rest
            missing.pop(name, None)
        lines.append(line)
    return "".join(f"{line}\n" for line in (*lines, *(name + pin for name, pin in missing.items())))


def read_pins(path: Path) -> dict[str, str]:
    return parse_pins(path.read_bytes() if path.is_file() else b"", path)


def parse_pins(stored: bytes, where: object) -> dict[str, str]:
    """Return each pinned version by package: b'NumPy==2.4\\nrich' -> {'numpy': '2.4'}."""
    return {name.lower(): version for name, version in _PIN.findall(decode(stored, where, SettingsError))}


def check_pins(root: Path) -> None:
    """Refuse to run under other code or libraries than the repository pins.

    tokmill's own repository pins no tokmill: there the code is a dep of each stage.
    """
    required, recorded = read_pins(root / REQUIREMENTS), read_pins(root / VERSIONS)
    if "tokmill" not in required | recorded:
        return
    if not recorded:
        raise SettingsError(f"an earlier tokmill made this repository, as it has no {VERSIONS}; run `tokmill upgrade`")
    installed = installed_versions()
    for file, pins, found in (
        (REQUIREMENTS, required, installed | {"tokmill": VERSION}),
        (VERSIONS, recorded, installed),
    ):
        if others := [
            f"{name} is {has}, not {pins[name]}" for name, has in found.items() if pins.get(name, has) != has
        ]:
            raise SettingsError(
                f"{file} pins other versions than are installed ({'; '.join(others)}), which may give other bytes; "
                f"run `pip install --force-reinstall -r {REQUIREMENTS}` to go back, or `tokmill upgrade` to move on"
            )


def _is_code(name: Path) -> bool:
    is_litter = name.name.startswith(".") or name.name.endswith("~") or "__pycache__" in name.parts
    return not is_litter and name.parts[0] != "shipped"


def _origin() -> str | None:
    """Return the URL that pip installed tokmill from, or None if it came from an index."""
    try:
        recorded = json.loads(metadata.distribution("tokmill").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return None
    if vcs := recorded.get("vcs_info"):
        return f"{vcs['vcs']}+{recorded['url']}@{vcs['commit_id']}"
    url: str | None = recorded.get("url")
    return url
