"""A progress bar, in a terminal or a notebook, for local schedulers and clusters alike."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from html import escape
from typing import Any

from dask.callbacks import Callback

from .._utils.compat import follow_progress
from .schedulers import active_client

_QUIET_SECONDS = 2.0
_WIDTH = 30

Draw = Callable[[float], None]


class _Bar:
    """With `show` None it appears only once a step proves long."""

    def __init__(self, title: str, show: bool | None) -> None:
        self.title, self.started, self.drawn = title, time.monotonic(), 0.0
        self.quiet = 0.0 if show else _QUIET_SECONDS

    def draw(self, fraction: float) -> None:
        now = time.monotonic()
        if now - self.started >= self.quiet and (fraction == 1 or now - self.drawn > 0.2):
            self.drawn = now
            self._render(fraction, f"{math.floor(100 * fraction):3}% {now - self.started:.1f} s")

    def _render(self, fraction: float, figures: str) -> None:
        bar = "#" * int(_WIDTH * fraction)
        print(f"\r{self.title} [{bar:<{_WIDTH}}] {figures}", end="", file=sys.stderr, flush=True)

    def close(self, finished: bool) -> None:
        if finished:
            self.draw(1)
        if self.drawn:
            self._end()

    def _end(self) -> None:
        print(file=sys.stderr)


class _NotebookBar(_Bar):
    """Plain HTML, so that it needs no widget extension."""

    _shown: Any = None

    def _render(self, fraction: float, figures: str) -> None:
        from IPython.display import DisplayHandle

        html = f'<progress value="{fraction:.3f}"></progress> {escape(self.title)}: {figures}'
        content = {
            "text/html": f'<div class="tex2jax_ignore mathjax_ignore">{html}{_dashboard()}</div>',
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


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _wanted(show: bool | None) -> bool:
    return _in_notebook() or bool(sys.stderr and sys.stderr.isatty()) if show is None else show


def _new_bar(title: str, show: bool | None) -> _Bar:
    return (_NotebookBar if _in_notebook() else _Bar)(title, show)


@contextmanager
def bar(title: str, show: bool | None) -> Iterator[Draw]:
    """Gives a function to call with the share of the work that is done."""
    if not _wanted(show):
        yield lambda fraction: None
        return
    shown, finished = _new_bar(title, show), False
    try:
        yield lambda fraction: shown.draw(min(fraction, 0.999))
        finished = True
    finally:
        shown.close(finished)


@contextmanager
def local(title: str, show: bool | None) -> Iterator[None]:
    if not _wanted(show):
        yield
        return

    def after_task(key: Any, result: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
        left = sum(len(state[stage]) for stage in ("ready", "waiting", "running"))
        draw(len(state["finished"]) / (len(state["finished"]) + left))

    with bar(title, show) as draw, Callback(posttask=after_task):
        yield


def wait(futures: Sequence[Any], title: str, show: bool | None) -> None:
    """Wait for futures, leaving their values on the workers; raise the first error."""
    if _wanted(show):
        bar = _new_bar(title, show)
        try:
            with suppress(TimeoutError):
                _finish(futures, bar.quiet or 0.01)
            if not all(future.done() for future in futures):
                bar.draw(0)  # a notebook shows the output of this thread only
                follow_progress(futures, bar.draw)
            _finish(futures)
        finally:
            bar.close(all(future.status == "finished" for future in futures))
    _finish(futures)
    for future in futures:
        if future.status != "finished":
            future.result()


def _finish(futures: Sequence[Any], seconds: float | None = None) -> None:
    """`distributed.wait` would go through the default client, which need not be theirs."""
    started = time.monotonic()
    for future in futures:
        if not future.done():
            future.exception(seconds and max(started + seconds - time.monotonic(), 1e-3))
