"""The module names by which pickles of tokmill 0.1.0 know the loaders."""

import sys

from tokmill.core.store import batches
from tokmill.greek import loader as planes
from tokmill.posttraining.scores import loader as scores
from tokmill.posttraining.sft import loader as supervised
from tokmill.pretraining import loader as tokens

_MOVED = {"batches": batches, "planes": planes, "scores": scores, "supervised": supervised, "tokens": tokens}
sys.modules.update({f"{__name__}.{name}": module for name, module in _MOVED.items()})
