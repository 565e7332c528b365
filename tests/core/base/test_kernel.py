"""The kernel loader: its arguments, its cache and its bounds checks."""

import os
import re
import sys

import numpy as np
import pytest

from tests.support import ROOT, cli, refusal, run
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
        ("Ragged.from_runs(arange(3), array([2]), array([2]))", "a run leaves its array"),
        ("r = Reading(ReadSettings(input='README.md')); list(r.map(len, Rows())); r.records()", "the job accounts for"),
    ],
)
def test_the_guards_hold_under_python_o(program, broken):
    imports = (
        "from numpy import *; from tokmill.core.base.ragged import *; from tokmill.core.engine.reading import *;"
        "from tokmill.core.read.batch import Rows;"
    )
    assert broken in run(sys.executable, "-O", "-c", imports + program, cwd=ROOT).stderr


def scaled_with(folder, before="", after="", **variables):
    (folder / "limits.py").write_text("SHARE, SCALE = 1, 2")
    (folder / "scaled.py").write_text(f"{before}\n{SCALED}\n{after}")
    environment = {"TOKMILL_CACHE": str(folder), "NUMBA_BOUNDSCHECK": "0"} | variables
    return run(sys.executable, "-B", folder / "scaled.py", env=environment)


@pytest.mark.full
def test_numbas_variables_are_left_to_the_users_own_functions(tmp_path):
    names = ("DISABLE_JIT", "DEBUGINFO", "DUMP_LLVM", "DEBUG_NRT", "NRT_STATS", "FULL_TRACEBACKS", "ENABLE_PROFILING")
    odd = {f"NUMBA_{name}": "1" for name in names} | {"NUMBA_OPT": "0", "NUMBA_CPU_NAME": "generic"}
    (tmp_path / "a").mkdir()
    done = scaled_with(tmp_path / "a", **odd, NUMBA_NUM_THREADS="0", NUMBA_WARNINGS="many")
    assert (done.stdout, done.stderr) == ("201\n", "")
    own = "print(numba.njit(own := lambda: 0) is own)"
    done = scaled_with(
        tmp_path, "import numba; numba.get_num_threads()", own, NUMBA_DISABLE_JIT="1", NUMBA_NUM_THREADS="1"
    )
    assert (done.stdout, done.stderr) == ("201\nTrue\n", "")


@pytest.mark.full
def test_a_users_own_numba_function_still_allocates_and_runs_after_a_kernel_is_compiled(tmp_path):
    own = "import numba; print(numba.njit(lambda size: int(numpy.arange(size)[1:].sum() * 0.5))(5))"
    assert scaled_with(tmp_path, after=own).stdout == "201\n5\n"


def test_a_numba_that_cannot_compile_gives_one_message(tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('Numba needs NumPy 9')")
    (tmp_path / "a.txt").write_text("some text")
    environment = {
        "TOKMILL_CACHE": str(tmp_path),
        "NUMBA_BOUNDSCHECK": "0",
        "PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}",
    }
    message = refusal(cli("train", tmp_path / "a.txt", "--out", tmp_path / "out", env=environment))
    (pinned,) = re.findall(r"^numba==\d+\.\d+", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
    assert "(Numba needs NumPy 9)" in message and f"{pinned}.*" in message


def test_another_numba_compiles_again_and_a_warm_start_does_not_import_it(tmp_path):
    imported = "import sys; print('numba' in sys.modules)"
    said = [scaled_with(tmp_path, after=imported).stdout for _ in range(2)]
    (other := tmp_path / "numba-0.0.1.dist-info").mkdir()  # beside the script, so it is found first
    (other / "METADATA").write_text("Name: numba\nVersion: 0.0.1\n")
    assert [*said, scaled_with(tmp_path, after=imported).stdout] == ["201\nTrue\n", "201\nFalse\n", "201\nTrue\n"]
