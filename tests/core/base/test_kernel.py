"""The kernel loader: its arguments, its cache and its bounds checks."""

import sys

import numpy as np
import pytest

from tests.support import ROOT, run
from tokmill.core.base.kernel import kernel

SCALED = """
import limits, numpy
from limits import SHARE
from tokmill.core.base.kernel import kernel

@kernel
def scaled(values):
    return int(values[0] * SHARE * limits.SCALE) + 1

print(scaled(numpy.array([100])))
"""


@kernel
def element(values, at):
    return values[at]


@pytest.mark.parametrize("number", [1.5, 1.0, np.float32(1)])
def test_a_float_argument_is_refused(number):
    assert element(np.array([4, 5]), np.int32(1)) == 5
    with pytest.raises(TypeError, match="integer"):
        element(np.array([4, 5]), number)


def test_an_edit_to_a_kernel_or_to_a_float_that_it_imports_compiles_it_again(tmp_path):
    def result(share, scale, program=SCALED):
        (tmp_path / "limits.py").write_text(f"SHARE, SCALE = {share}, {scale}")
        (tmp_path / "scaled.py").write_text(program)
        environment = {"TOKMILL_CACHE": str(tmp_path), "NUMBA_BOUNDSCHECK": "0"}
        return int(run(sys.executable, "-B", tmp_path / "scaled.py", env=environment, check=True).stdout)

    assert [result(0.5, 1.0), result(0.25, 1.0), result(0.25, 3.0)] == [51, 26, 76]
    assert result(0.25, 3.0, SCALED.replace("+ 1", "+ 2")) == 77


def test_with_bounds_checks_a_stray_index_raises():
    program = f"import numpy, {__name__} as tests; tests.element(numpy.arange(2), 2)"
    assert "IndexError" in run(sys.executable, "-c", program, cwd=ROOT, env={"NUMBA_BOUNDSCHECK": "1"}).stderr


@pytest.mark.parametrize(
    ("program", "broken"),
    [
        ("Ragged.from_runs(arange(3), array([2]), array([2]))", "a run ends after its source"),
        ("r = Reading(ReadSettings(input='README.md')); list(r.map(len, Rows())); r.records()", "the job accounts for"),
    ],
)
def test_the_guards_hold_under_python_o(program, broken):
    imports = (
        "from numpy import *; from tokmill.core.base.ragged import *; from tokmill.core.engine.reading import *;"
        "from tokmill.core.read.batch import Rows;"
    )
    assert broken in run(sys.executable, "-O", "-c", imports + program, cwd=ROOT).stderr
