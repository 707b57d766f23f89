"""The digest describes the code that a process runs, and machine code is kept under no other."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ustat_dask._utils import sources

LOOP = """
from .jit import compiled
from .step import STEP

@compiled
def stepped(x):
    return x + STEP
"""
CALL = """
from ustat_dask._utils.loop import stepped
print(stepped(0), len(stepped.machine_code.run.stats.cache_hits))
"""
DIGEST = "from ustat_dask._utils.sources import DIGEST; print(DIGEST)"


@pytest.fixture
def copy(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(
        Path(sources.__file__).parents[1], tmp_path / "ustat_dask", ignore=ignored
    )


def run(path, *lines):
    env = os.environ | {"PYTHONPATH": str(path), "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-BP", "-c", "\n".join(lines)]
    return subprocess.check_output(command, env=env, text=True).strip()


def test_the_digest_follows_the_code_alone(copy, tmp_path):
    for path in copy.rglob("*.py"):
        path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    (copy / ".#bounds.py").symlink_to("nowhere")
    shutil.copytree(copy / "plot", copy / ".ipynb_checkpoints")
    assert run(tmp_path, DIGEST) == sources.DIGEST
    (copy / ".#bounds.py").unlink()
    archive = shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "ustat_dask")
    assert run(archive, DIGEST) == sources.DIGEST

    seen = {sources.DIGEST}
    for name in "gossip/rules.py", "io/tables/text.py", "__init__.py":
        with (copy / name).open("a") as file:
            file.write("CHANGED = 1\n")
        seen.add(run(tmp_path, DIGEST))
    assert len(seen) == 4


def test_an_upgrade_under_a_running_process_leaves_no_stale_machine_code(copy, tmp_path):
    step = copy / "_utils" / "step.py"
    (copy / "_utils" / "loop.py").write_text(LOOP)
    step.write_text("STEP = 1")

    def change(value):
        return f"import pathlib; pathlib.Path({str(step)!r}).write_text('STEP = {value}')"

    load = "import ustat_dask._utils.step"
    assert run(tmp_path, load, change(2), CALL) == "1 0"  # old code, after the files have changed
    assert run(tmp_path, "import ustat_dask", change(3), load, change(2), CALL) == "3 0"
    assert [run(tmp_path, CALL), run(tmp_path, CALL)] == ["2 0", "2 1"]
