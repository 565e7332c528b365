"""A first pass over local data, which finds its shapes."""

import functools

from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Rows
from tokmill.corpus.schema.profile import Profile
from tokmill.posttraining.features import untabled
from tokmill.posttraining.trainers.shapes import Profiles, Shapes, profiles_of, shapes_of


def read_shapes(reading: Reading, named: dict[str, str]) -> Shapes:
    profiles: Profiles = {}
    for done in reading.map(functools.partial(_profiles, named), Rows(), label="profiling"):
        for form, profile in done.value.items():
            profiles.setdefault(form, Profile()).add(profile)
    if not profiles:
        reading.require_kept("check the file")
    return shapes_of(profiles, named)


def _profiles(named: dict[str, str], batch: Batch) -> Profiles:
    batch.count("kept", len(batch))
    classes = untabled(batch)
    return profiles_of(batch.rows, classes, named)
