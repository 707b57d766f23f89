"""A progress bar on standard error, for local schedulers and clusters alike."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from dask.callbacks import Callback

_QUIET_SECONDS = 2.0
_WIDTH = 30

Draw = Callable[[float], None]


class _Bar:
    """With `show` None it appears only in a terminal or a notebook, once a step proves long."""

    def __init__(self, title: str, show: bool | None) -> None:
        self.title, self.started, self.drawn = title, time.monotonic(), 0.0
        self.quiet = 0.0 if show else _QUIET_SECONDS

    def draw(self, fraction: float) -> None:
        now = time.monotonic()
        if now - self.started >= self.quiet and (fraction == 1 or now - self.drawn > 0.2):
            self.drawn = now
            bar = "#" * int(_WIDTH * fraction)
            line = f"\r{self.title} [{bar:<{_WIDTH}}] {fraction:4.0%} {now - self.started:.1f} s"
            print(line, end="", file=sys.stderr, flush=True)

    def close(self, finished: bool) -> None:
        if finished:
            self.draw(1)
        if self.drawn:
            print(file=sys.stderr)


def _wanted(show: bool | None) -> bool:
    if show is None:
        return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    return show


@contextmanager
def bar(title: str, show: bool | None) -> Iterator[Draw]:
    """Gives a function to call with the share of the work that is done."""
    if not _wanted(show):
        yield lambda fraction: None
        return
    shown, finished = _Bar(title, show), False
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
    import distributed
    from distributed.diagnostics.progressbar import TextProgressBar

    if _wanted(show):
        bar = _Bar(title, show)

        class Feed(TextProgressBar):
            def _draw_bar(self, remaining: int, all: int, **_: Any) -> None:
                if remaining:
                    bar.draw(1 - remaining / all)

            def _draw_stop(self, **_: Any) -> None:
                pass

        try:
            with suppress(TimeoutError):
                distributed.wait(futures, timeout=bar.quiet or 0.01)
            if not all(future.done() for future in futures):
                Feed(futures, scheduler=futures[0].client.scheduler.address)
            distributed.wait(futures)
        finally:
            bar.close(all(future.status == "finished" for future in futures))
    distributed.wait(futures)
    for future in futures:
        if future.status != "finished":
            future.result()
