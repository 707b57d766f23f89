"""The progress bar tells the work that is done, and the time that is left."""

import threading
from types import SimpleNamespace

import dask.threaded
import pytest
from dask.callbacks import Callback
from dask.task_spec import Task

from ustat_dask.engine import progress


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    return clock


@pytest.mark.parametrize("columns", [40, 80, 200])
def test_a_long_round_shows_its_tasks_and_the_time_left(clock, capsys, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    bar = progress._Bar("distance, replacement", quiet=0)

    def line_at(seconds, done):
        clock.now = seconds
        bar.count(done, 3605)
        bar._draw()
        line = capsys.readouterr().err
        assert len(line) == columns
        return line.rstrip()

    assert line_at(0.1, 5).endswith("0.1% (5/3,605 tasks) 0.1 s")  # those that hand out the input
    assert line_at(3, 5).endswith("0.1% (5/3,605 tasks) 3.0 s")
    assert line_at(20.1, 15).endswith("(15/3,605 tasks) 20.1 s, 119m 40s left")  # 3,590 at 2 s


def test_the_bar_is_drawn_during_a_task_and_registers_nothing(monkeypatch):
    drawn, figures, tasks = threading.Event(), [], []

    def render(self, fraction, text):
        figures.append(text)
        if "tasks" in text:
            drawn.set()

    monkeypatch.setattr(progress._Bar, "_render", render)
    with Callback(pretask=lambda key, *_: tasks.append(key)), progress.local("a", True) as options:
        assert len(Callback.active) == 1
        assert dask.threaded.get({"long": Task("long", drawn.wait, 60)}, "long", **options)
    assert tasks == ["long"]
    assert any(own.startswith("0% (0/1 tasks)") for own in figures)
    assert figures[-1].startswith("100% ")
