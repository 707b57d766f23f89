"""A progress bar, in a terminal or a notebook, for local schedulers and clusters alike."""

import math
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from html import escape
from typing import TYPE_CHECKING, Any

from dask.callbacks import Callback
from dask.utils import format_time

from .._utils.compat import follow_progress
from .._utils.messages import in_notebook, is_watched
from .schedulers import active_client

if TYPE_CHECKING:
    from distributed import Future

_QUIET_SECONDS = 2.0
_TICK_SECONDS = 0.25
_SETTLING_SECONDS = 0.5
"""A graph's first tasks only hand out its input, so they tell nothing of its pace."""
_CHECK_SECONDS = 1.0
_WIDTH = 30

Draw = Callable[[float], None]


class _Bar:
    """A thread of its own draws it, so that its clock also runs during a long task."""

    def __init__(self, title: str, quiet: float) -> None:
        self.title, self._quiet, self._started = title, quiet, time.monotonic()
        self._drawn, self._tasks, self._closed = False, "", threading.Event()
        self._settled_at = math.inf
        self._base = self._last = self._started, 0.0
        """Two times, each with the share that was done then. They give the pace."""
        # The context tells a notebook which cell the output belongs to.
        self._ticker = threading.Thread(target=copy_context().run, args=[self._tick], daemon=True)

    def __enter__(self) -> "_Bar":
        self._ticker.start()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._closed.set()
        self._ticker.join()
        if error is None:
            self._last, self._tasks = (time.monotonic(), 1.0), ""
            self._draw()
        if self._drawn:
            self._end()

    def advance(self, fraction: float) -> None:
        now, fraction = time.monotonic(), min(fraction, 0.999)
        self._settled_at = min(self._settled_at, now + _SETTLING_SECONDS)
        if fraction != self._last[1]:
            self._last = now, fraction
        if now < self._settled_at:
            self._base = self._last

    def count(self, done: int, total: int) -> None:
        self._tasks = f" ({done:,}/{total:,} tasks)"
        self.advance(done / max(total, 1))

    def _tick(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            self._draw()

    def _draw(self) -> None:
        now, (since, first), (then, fraction) = time.monotonic(), self._base, self._last
        if now - self._started < self._quiet:
            return
        figures = f"{math.floor(1000 * fraction) / 10:g}%{self._tasks} {_span(now - self._started)}"
        if first < fraction < 1:
            left = (then - since) * (1 - fraction) / (fraction - first) - (now - then)
            figures += f", {_span(left)} left" if left > 0 else ""
        self._drawn = True
        self._render(fraction, figures)

    def _render(self, fraction: float, figures: str) -> None:
        room = shutil.get_terminal_size().columns - 1  # a line that wraps is not overwritten
        width = min(room - len(self.title) - 48, _WIDTH)
        bar = f" [{'#' * int(width * fraction):<{width}}]" if width >= 5 else ""
        line = f"{self.title}{bar} {figures}"[-room:]
        print(f"\r{line:<{room}}", end="", file=sys.stderr, flush=True)

    def _end(self) -> None:
        print(file=sys.stderr)


def _span(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 600 else format_time(seconds)


class _NotebookBar(_Bar):
    """Plain HTML, so that it needs no widget extension."""

    _shown: Any = None

    def __init__(self, title: str, quiet: float) -> None:
        super().__init__(title, quiet)
        self._link = _dashboard()  # the thread that draws may see another client

    def _render(self, fraction: float, figures: str) -> None:
        from IPython.display import DisplayHandle

        html = f'<progress value="{fraction:.3f}"></progress> {escape(self.title)}: {figures}'
        content = {
            "text/html": f'<div class="tex2jax_ignore mathjax_ignore">{html}{self._link}</div>',
            "text/plain": f"{self.title} {figures}",
        }
        if self._shown is None:
            self._shown = DisplayHandle()
            self._shown.display(content, raw=True)
        else:
            self._shown.update(content, raw=True)

    def _end(self) -> None:
        pass


def _dashboard() -> str:
    link = getattr(active_client(), "dashboard_link", None)
    return f' &middot; <a href="{escape(link)}" target="_blank">dashboard</a>' if link else ""


def _wanted(show: bool | None) -> bool:
    return is_watched() if show is None else show


def _new_bar(title: str, show: bool | None) -> _Bar:
    """A progress bar. With `show` None it appears only once a step proves long."""
    return (_NotebookBar if in_notebook() else _Bar)(title, 0.0 if show else _QUIET_SECONDS)


@contextmanager
def bar(title: str, show: bool | None) -> Iterator[Draw]:
    """Gives a function to call with the share of the work that is done."""
    if not _wanted(show):
        yield lambda fraction: None
        return
    with _new_bar(title, show) as shown:
        yield shown.advance


@contextmanager
def local(title: str, show: bool | None) -> Iterator[dict[str, object]]:
    """Gives the options for a local scheduler. A registered callback would serve every thread."""
    if not _wanted(show):
        yield {}
        return

    def count(graph: object, state: dict[str, Any]) -> None:
        done = len(state["finished"])
        shown.count(done, done + sum(len(state[own]) for own in ("ready", "waiting", "running")))

    def after_task(key: object, result: object, graph: object, state: Any, worker: object) -> None:
        count(graph, state)

    with _new_bar(title, show) as shown:
        yield {"callbacks": [*Callback.active, (None, count, None, after_task, None)]}


def wait(
    futures: Sequence["Future"], title: str, show: bool | None, check: Callable[[], None]
) -> None:
    """Wait for futures, whose values stay on the workers. Raise their first error, or `check`'s."""

    def count(done: int, total: int) -> None:
        check()
        shown.count(done, total)

    with ExitStack() as stack:
        if _wanted(show):
            shown = stack.enter_context(_new_bar(title, show))
            if not _finish(futures, _TICK_SECONDS if show else _QUIET_SECONDS - _TICK_SECONDS):
                follow_progress(futures, count)
        while not _finish(futures, _CHECK_SECONDS):
            check()
        for future in futures:
            if future.status != "finished":
                future.result()


def _finish(futures: Sequence["Future"], seconds: float) -> bool:
    """Whether all end in time. `distributed.wait` would go through the default client."""
    started = time.monotonic()
    with suppress(TimeoutError):
        for future in futures:
            if not future.done():
                future.exception(max(started + seconds - time.monotonic(), 1e-3))
        return True
    return False
