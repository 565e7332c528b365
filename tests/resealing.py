"""Damage that the hashes do not show, for the tests of each format's own rules."""

import hashlib

import tokmill
from tests.support import read_json
from tokmill.core.store.manifest import sealed


def faults_once_resealed(folder):
    """What `verify` says of a changed folder, once its manifest has the files' new hashes."""
    manifest = read_json(folder / "manifest.json")
    for name in manifest["outputs"]:
        content = (folder / name).read_bytes()
        manifest["outputs"][name] = {"sha256": hashlib.sha256(content).hexdigest(), "bytes": len(content)}
    (folder / "manifest.json").write_bytes(sealed(manifest))
    return "\n".join(tokmill.verify(folder)["folders"][str(folder)])
