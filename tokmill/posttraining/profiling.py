"""A first pass over local data, which finds its shape."""

from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Rows
from tokmill.core.schema.columns import Shape, recognise
from tokmill.core.schema.profile import Profile


def read_shape(reading: Reading, named: dict[str, str]) -> Shape:
    profile = Profile()
    for done in reading.map(_profile, Rows(), label="profiling"):
        profile.add(done.value)
    if not profile.rows:
        reading.require_kept("check the file")
    profile.join_spellings()
    return recognise(profile, named)


def _profile(batch: Batch) -> Profile:
    batch.count("kept", len(batch))
    return Profile.of(batch.rows)
