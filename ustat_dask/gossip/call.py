"""The arguments of `simulate` and `run`, checked, as the program that every node runs."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from .._utils.errors import Undefined
from .._utils.messages import positive_integer, warn
from ..kernels.registry import as_kernel
from ..learn.risks.contract import as_risk
from .averaging import DualAveraging, Learning
from .conclusion import concluded
from .finishing import check_size
from .histograms import Histograms
from .network import Network, as_network, check_hiding
from .once import POOL_ROWS, Once
from .pairs import Pairs
from .programs import Program
from .question import Question
from .result import GossipResult, Outcome
from .row_store import RowStore
from .rules import HISTOGRAMS, ONCE, check_algorithm
from .setting import GossipOptions, Setting

MAX_STEPS, _MOST_LEARNING_STEPS = 10**11, 20_000
"""The second is the cap for each node where `DualAveraging` is to end by itself."""
_VISITOR_ROWS = 64
_OF_HISTOGRAMS = "bins", "baseline", "variant", "masked", "epsilon", "site_report"
_OF_ROWS = "graph", "nodes", "rng", "by", "labels", "nan_policy", "dim", "progress"

Algorithm = str | DualAveraging


class Call:
    def __init__(self, given: Mapping[str, Any]) -> None:
        """`given` has the arguments by name."""
        # A node's own rows stay with it, unless an algorithm that sends them is named.
        default = "gosta-async" if given["nodes"] is None else HISTOGRAMS
        self.algorithm: Algorithm = default if given["algorithm"] is None else given["algorithm"]
        kernel, samples, self.question = given["kernel"], given["samples"], None
        if isinstance(self.algorithm, DualAveraging):
            kernel = as_risk(kernel).at(self.algorithm.x0)
        else:
            check_algorithm(self.algorithm)
            kernel = as_kernel(kernel)
        of_counts = {name: given[name] for name in _OF_HISTOGRAMS}
        if self.algorithm == HISTOGRAMS:
            nodes = len(as_network(given["graph"]))
            self.question, kernel, samples = Question.of(kernel, samples, nodes, **of_counts)
        elif stray := [
            name for name, own in of_counts.items() if own is not None and own is not False
        ]:
            verb = "apply" if stray[0] == "bins" else "applies"
            raise TypeError(f"{stray[0]} {verb} only to algorithm='histograms'")
        self.is_masked = self.question is not None and self.question.masked
        options = GossipOptions(
            **{name: given[name] for name in _OF_ROWS},
            visitor_rows=self._visitor_rows(given["visitor_rows"]),
            rows_travel=self.algorithm not in (HISTOGRAMS, "boyd"),
            keeps_sizes=self.is_masked or given["epsilon"] is not None,
            is_silent=given["epsilon"] is not None,
        )
        self.setting = Setting(kernel, samples, options, means_too=self.algorithm == "boyd")
        self.steps, self._stops = self._steps(given["steps"]), given["steps"] is None
        if self.algorithm == ONCE:
            check_size(self.setting.network)
        if self.is_masked:
            check_hiding(self.setting.network)

    def _steps(self, given: int | None) -> int:
        if given is not None:
            return positive_integer("steps", given, MAX_STEPS)
        if isinstance(self.algorithm, DualAveraging):
            return _MOST_LEARNING_STEPS * len(self.setting.network)
        if self.algorithm not in (ONCE, HISTOGRAMS):
            raise TypeError(
                f"{self.algorithm} has no end, so it needs steps; 'once' and 'histograms' end"
            )
        return MAX_STEPS

    def _visitor_rows(self, given: int | None) -> int:
        if given is not None and self.algorithm == HISTOGRAMS:
            raise TypeError("no row travels under histograms, so visitor_rows cannot apply")
        return (POOL_ROWS if self.algorithm == ONCE else _VISITOR_ROWS) if given is None else given

    def program(
        self, pairs: Pairs, on_own_clocks: bool
    ) -> Callable[[RowStore, Network], Program] | None:
        """That of an algorithm that ends, once the rows are in place."""
        if isinstance(self.algorithm, DualAveraging):
            counts = self.setting.counts
            return partial(Learning, self.algorithm, pairs, counts, on_own_clocks, self._stops)
        if self.question is not None:
            return partial(Histograms, self.question, pairs)
        if self.algorithm == "boyd":
            self._check_boyd(pairs)
        return partial(Once, pairs) if self.algorithm == ONCE else None

    def _check_boyd(self, pairs: Pairs) -> None:
        if sum(pairs.kernel.degrees) == 1:
            return
        fact, counts = (
            "boyd moves no row, so it averages only the pairs within a node",
            self.setting.counts,
        )
        if not all((counts[p] * (counts[q] - (p == q))).any() for p, q, _ in pairs.terms):
            raise Undefined(f"{fact}, and no node has one; use a GoSta algorithm")
        warn(f"{fact}. That is not the U-statistic of all rows, which GoSta gives.")

    def result(self, outcome: Outcome, pairs: Pairs) -> GossipResult:
        found = concluded(outcome, self.setting, pairs.kernel, self.algorithm, self.question)
        if isinstance(self.algorithm, DualAveraging) and self._stops and not found.converged:
            warn(
                f"dual averaging had not converged after {found.steps:,} steps; try a larger "
                "step_size, penalty or tolerance, or give steps"
            )
        return found
