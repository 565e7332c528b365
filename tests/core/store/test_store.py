"""Output folders appear whole or not at all, and touch no file that is not tokmill's."""

import io
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokmill
from tests.support import folder_bytes, write_jsonl
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.base.settings import out_setting
from tokmill.core.store import swap
from tokmill.core.store.arrays import ParquetFile, Spool, write_csv
from tokmill.core.store.folder import output_folder
from tokmill.core.store.manifest import open_output


@dataclass(frozen=True, kw_only=True)
class Settings:
    out: str = out_setting()


def write(out, files, job="test"):
    with output_folder(job, Settings(out=str(out))) as folder:
        for name, content in files.items():
            folder.write_bytes(name, content)
        folder.finish({})


def data(out):
    return folder_bytes(out, ["manifest.json"])


@pytest.mark.parametrize("theirs", [{}, {"notes.txt": b"mine", "sub/mine.txt": b"mine"}])
def test_a_second_run_replaces_our_files_and_no_others(tmp_path, theirs):
    write(tmp_path / "out", {"a": b"1", "sub/b": b"1", "gone/c": b"1"})
    for name, content in theirs.items():
        (tmp_path / "out" / name).write_bytes(content)
    write(tmp_path / "out", {"a": b"2", "sub/d": b"2"})
    assert data(tmp_path / "out") == {"a": b"2", "sub/d": b"2"} | theirs
    assert os.listdir(tmp_path) == ["out"] and not (tmp_path / "out/gone").exists()


@pytest.mark.parametrize("name", ["a", "manifest.json"])
def test_a_file_that_is_not_ours_is_never_replaced(tmp_path, name):
    write_jsonl(tmp_path / "out" / name, ["{}"])
    with pytest.raises(tokmill.DataError, match="in the way"):
        write(tmp_path / "out", {"a": b"1"})
    assert folder_bytes(tmp_path) == {f"out/{name}": b"{}\n"}


def test_neither_another_jobs_output_nor_an_input_is_replaced(tmp_path):
    tokmill.count(write_jsonl(tmp_path / "a.txt", [f"text {n}" for n in range(20)]), out=tmp_path / "tok", holdout=0.5)
    before = folder_bytes(tmp_path)
    with pytest.raises(tokmill.DataError, match="holds the output of `tokmill count`"):
        write(tmp_path / "tok", {})
    with pytest.raises(tokmill.DataError, match="is read by this job"):
        tokmill.count(tmp_path / "tok/heldout.parquet", out=tmp_path / "tok")
    assert folder_bytes(tmp_path) == before


def test_a_worker_that_takes_over_from_a_killed_one_writes_through_none_of_its_links(tmp_path):
    with output_folder("test", Settings(out=str(tmp_path / "out"))) as folder:
        folder.write_bytes("a", b"first")
        folder.write_bytes("b", b"second")
        folder.finish({})
    hashes, earlier = folder.adopted, folder_bytes(tmp_path / "out")
    with output_folder("test", Settings(out=str(tmp_path / "out"))) as folder:
        assert folder.for_worker().keep(hashes) and folder.for_worker().keep(hashes)
        retry = folder.for_worker()
        assert not retry.keep({"gone": "", **hashes})
        retry.write_bytes("b", b"cut sh")
    assert folder_bytes(tmp_path / "out") == earlier


def test_a_failure_leaves_no_trace(tmp_path):
    with pytest.raises(KeyError), output_folder("test", Settings(out=str(tmp_path / "a/b/out"))) as folder:
        folder.create("half").write(b"1")
        raise KeyError
    assert os.listdir(tmp_path) == []


def test_two_runs_cannot_write_one_folder(tmp_path):
    with output_folder("test", Settings(out=str(tmp_path / "out"))) as folder:
        folder.write_bytes("first", b"1")
        with pytest.raises(tokmill.DataError, match="another run is writing it"):
            write(tmp_path / "out", {"second": b"2"})
        folder.finish({})
    assert data(tmp_path / "out") == {"first": b"1"}


def test_the_working_directory_can_be_the_output(tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    write(".", {"a": b"1"})
    write(".", {"a": b"2"})
    assert Path("a").read_bytes() == b"2"


@pytest.mark.parametrize("moves", range(6))
def test_an_exchange_in_a_shared_folder_that_is_cut_off_is_undone(tmp_path, monkeypatch, moves):
    """The disk is copied at the moment of the cut, as `kill -9` would leave it."""
    write(tmp_path / "live/out", {"a": b"1", "b": b"1"})
    (tmp_path / "live/out/mine").write_bytes(b"mine")
    before, move, done = folder_bytes(tmp_path / "live/out"), swap._move, []

    def cut(source, target):
        done.append(source)
        if len(done) == moves + 1:
            shutil.copytree(tmp_path / "live", tmp_path / "killed")
            raise KeyboardInterrupt
        move(source, target)

    monkeypatch.setattr(swap, "_move", cut)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "live/out", {"a": b"2", "c": b"2"})
    assert folder_bytes(tmp_path / "live/out") == before
    if moves:
        with pytest.raises(tokmill.DataError, match="incomplete"):
            open_output(tmp_path / "killed/out")
    with swap.workspace(tmp_path / "killed/out"):
        assert folder_bytes(tmp_path / "killed/out") == before


@given(st.lists(st.lists(st.text(max_size=5), max_size=9), min_size=1, max_size=6))
def test_parquet_bytes_do_not_depend_on_how_rows_arrive(parts):
    def stored(parts):
        file = ParquetFile(target := io.BytesIO(), group_rows=4)
        for part in parts:
            file.append({"text": Texts.of(part)})
        file.close()
        return target

    rows = [text for part in parts for text in part]
    assert stored(parts).getvalue() == stored([rows]).getvalue()
    assert pq.read_table(stored(parts))["text"].to_pylist() == rows


def test_a_spool_gives_the_bytes_of_numpy_save(tmp_path):
    with output_folder("test", Settings(out=str(tmp_path / "out"))) as folder:
        spool = Spool(folder.scratch / "ids", "<u2")
        spool.append(Ragged.from_lists([[1], []]))
        spool.append(Ragged.from_lists([[2, 3]]))
        spool.write_padded(folder, "ids.npy", 9)
        folder.finish({})
    np.save(tmp_path / "plain.npy", np.array([[1, 9], [9, 9], [2, 3]], "<u2"))
    assert (tmp_path / "out/ids.npy").read_bytes() == (tmp_path / "plain.npy").read_bytes()


def test_no_cell_of_a_plot_is_a_formula(tmp_path):
    with output_folder("test", Settings(out=str(tmp_path / "out"))) as folder:
        write_csv(folder, "plot.csv", ["source", "n"], [["=1+1", -2]])
        folder.finish({})
    assert (tmp_path / "out/plot.csv").read_text() == "source,n\n'=1+1,-2\n"


def test_each_file_of_a_worker_is_flushed_once(tmp_path, monkeypatch):
    flushed = []
    monkeypatch.setattr(swap, "flush", lambda path: flushed.append(path.name))
    with output_folder("test", Settings(out=str(tmp_path / "out"))) as folder:
        worker = folder.for_worker()
        worker.write_bytes("small", b"a")
        worker.write_bytes("large", bytes(2**21))
        folder.adopt(worker.sealed())
        folder.write_bytes("own", bytes(2**21))
        folder.finish({})
    assert [flushed.count(name) for name in ("small", "large", "own")] == [1, 1, 1]


def test_a_replaced_folder_keeps_its_mode_and_group_and_all_is_flushed_before_the_swap(tmp_path, monkeypatch):
    corpus, out = write_jsonl(tmp_path / "a.txt", ["some text"]), tmp_path / "out"
    tokmill.count(corpus, out=out)
    group = 4242 if os.geteuid() == 0 else os.getgroups()[-1]
    os.chown(out, -1, group)
    out.chmod(0o2770)
    flushed, fsync, earlier = set(), os.fsync, out.stat().st_ino

    def noted(descriptor):
        if out.stat().st_ino == earlier:
            flushed.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noted)
    tokmill.count(corpus, out=out, seed=1)
    assert (out.stat().st_mode & 0o7777, {path.stat().st_gid for path in (out, *out.iterdir())}) == (0o2770, {group})
    assert flushed >= {path.stat().st_ino for path in (out, *out.iterdir())}
