"""A job's plots, for its DVC stage."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plot:
    file: str  # a CSV in the job's output folder; its stage copies it to plots/SECTION/NAME-FILE
    x: str
    y: str
    title: str
    template: str = "linear"  # one of DVC's
