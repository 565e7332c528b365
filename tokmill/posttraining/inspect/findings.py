"""What was learnt of a dataset, wherever it lies."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from tokmill.core.base.fields import Row
from tokmill.posttraining.inspect.snippet import Loading
from tokmill.posttraining.inspect.survey import Survey, Surveyor
from tokmill.posttraining.trainers.shapes import Shapes

Lengths = dict[str, Counter[int]]  # by column, the rows of each length
Measure = Callable[[Shapes, list[Row]], Lengths]


@dataclass(frozen=True, kw_only=True)
class Findings:
    shapes: Shapes
    surveyor: Surveyor
    survey: Survey
    example: Row
    total: int
    duplicates: int
    records: dict[str, int]
    loading: Loading
    lengths: Lengths
    config: str = "default"
    partial: bool = False
    types: dict[str, str] = field(default_factory=dict)  # where the dataset declares them
