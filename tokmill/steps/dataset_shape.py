"""A first pass over local data, which finds its shape."""

from tokmill.read.batch import Batch, Rows
from tokmill.read.reading import Reading
from tokmill.shapes.profile import Profile
from tokmill.shapes.shape import Shape, recognise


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
