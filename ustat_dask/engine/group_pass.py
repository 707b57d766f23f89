"""One pass of a run by groups: all tasks at once, then each segment that no task could hold."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from dask.task_spec import Task, TaskRef

from .._utils.errors import Undefined
from ..designs import policy as policies
from ..designs.exact.base import exact_of
from ..designs.groups.results import GroupResults, GroupTable, OverTasks, Remarks, SegmentEstimate
from ..designs.groups.scheme import Grouping
from ..designs.groups.solved import SegmentOutline, Solved
from ..designs.rounds import LastRound
from ..inference.dependence import Dependence
from ..inference.statistic import BoundStatistic
from ..samples.keys import Keyed, Labels
from ..samples.rows import Rows
from . import influence, schedulers
from .blas import on_one_blas_thread
from .graph import Graph
from .group_shuffle import arrivals
from .job import Job
from .kept import Folder, Kept, Stored, fetched, stored
from .reading import SampleReader
from .spilled import Block, KeptJob


def row_nanoseconds(statistic: BoundStatistic) -> float:
    exact = exact_of(statistic)
    return 1e4 if exact is None else exact.row_nanoseconds


class _Spilled(NamedTuple):
    """Some rows of an oversized segment."""

    outline: SegmentOutline | None
    blocks: list[Block]
    """Per sample."""

    def without_rows(self) -> "_Spilled":
        return _Spilled(self.outline, [block._replace(kept=Rows()) for block in self.blocks])


class Oversized(NamedTuple):
    outline: SegmentOutline
    blocks: list[list[Block]]
    """Per sample."""


class GroupPass:
    """One pass by groups. Its graph is built at once, so that a plan can tell what it costs."""

    def __init__(self, job: Job, grouping: Grouping) -> None:
        self.job, self.grouping, self.graph = job, grouping, job.graph()
        graph, by_row = self.graph, grouping.known is not None
        self.readers = [SampleReader(graph, sample) for sample in job.samples]
        arrived = arrivals(graph, grouping.routes, self.readers)
        lazy = graph.client is None and not all(reader.in_memory for reader in self.readers)
        self._folder = Folder() if lazy and (by_row or arrived.oversized) else None
        path = self._folder and self._folder.path
        shared = graph.constant("design", grouping)
        solved = [
            graph.add("groups", on_one_blas_thread, Grouping.solve, shared, own)
            for own in arrived.whole
        ]
        self.wanted: list[TaskRef] = []
        """By the client."""
        if by_row:
            self._kept = [graph.add("influence", _by_row, own, path) for own in solved]
        else:
            self._kept = []
            self.wanted = [graph.merge([graph.add("pool", _pooled, own) for own in solved])]
            self.wanted += [graph.add("table", _tables, own) for own in solved]
        self._parts = list(map(len, arrived.oversized))
        for node in (node for own in arrived.oversized for node in own):
            part = graph.add("spill", _spilled, shared, node, path)
            self.wanted.append(graph.add("spill", _Spilled.without_rows, part))
            self._kept += [graph.add("spill", _rows_of, part, k) for k in range(len(self.readers))]

    @property
    def nanoseconds(self) -> float:
        return sum(self.job.table_lengths) * row_nanoseconds(self.job.statistic)

    def _run(self, lifetime: ExitStack) -> tuple[list, list[Kept], list[Oversized]]:
        """What the tasks that had whole segments gave and kept, and the oversized segments."""
        graph, label = self.graph, f"{self.job.statistic.name}, groups"
        done = graph.keep(
            [*self.wanted, *self._kept], label, self.job.progress, lifetime, self.nanoseconds
        )
        given, kept = done[: len(self.wanted)], done[len(self.wanted) :]
        if graph.client is not None:
            with schedulers.waiting_for_cluster():
                given = graph.client.gather(given)
        parts, samples = sum(self._parts), len(self.readers)
        spilled, rows = iter(given[len(given) - parts :]), iter(kept[len(kept) - parts * samples :])
        oversized = []
        for count in self._parts:
            own = [next(spilled) for _ in range(count)]
            blocks = [[block._replace(kept=next(rows)) for block in part.blocks] for part in own]
            if outlines := [part.outline for part in own if part.outline is not None]:
                by_sample = [[block for block in each if block.size] for each in zip(*blocks)]
                oversized.append(Oversized(reduce(SegmentOutline.merge, outlines), by_sample))
        return given[: len(given) - parts], kept[: len(kept) - parts * samples], oversized

    def _job_of(self, segment: Oversized, dependence: Dependence) -> KeptJob:
        client, progress = self.graph.client, self.job.progress
        windows = segment.outline.windows
        if windows is not None:
            time = self.grouping.time
            dependence = replace(time, lengths=windows.lengths(len(time.lengths)))
        return KeptJob(self.grouping, segment.blocks, dependence, windows, client, progress)

    def _last_round(self, segment: Oversized, dependence: Dependence) -> LastRound:
        job = self._job_of(segment, dependence)
        return job.last_round(self.grouping.policy, job.problem())

    def results(self) -> GroupResults:
        """The results of all groups, with those that were spread still pooled."""
        with ExitStack() as lifetime:
            (pooled, *given), _, oversized = self._run(lifetime)
            labels, tables = ([own for each in lists for own in each] for lists in zip(*given))
            for segment in oversized:
                outline, alone, remarks = segment.outline, dict[int, SegmentEstimate](), Remarks()
                solved = Solved(outline.keys, outline.sizes, alone, outline=outline)
                by_row = self.grouping.needs_rows(outline).any()
                try:
                    dependence = self.grouping.dependence if by_row else Dependence()
                    alone[0] = SegmentEstimate.of(self._last_round(segment, dependence))
                except Undefined as error:
                    remarks = Remarks(failures=((int(solved.group_tags[0]), str(error)),))
                own = self.grouping.concluded(solved, remarks)
                tables, pooled = tables + own.tables, pooled.merge(own.pooled)
        return GroupResults(labels, tables, pooled)

    def influence_values(self, shape: tuple[int, ...]) -> list:
        """Per table, each row's influence on its group. The job's tags must be positions."""
        with ExitStack() as lifetime:
            _, kept, oversized = self._run(lifetime)
            graph, output = self.job.graph(), influence.Output.of(self.job, shape)
            waves = self._senders(graph, graph.constant("output", output), kept, oversized)
            return influence.collected(self.job, graph, output, waves, self.nanoseconds)

    def _senders(
        self, graph: Graph, output: TaskRef, kept: Sequence[Kept], oversized: Sequence[Oversized]
    ) -> influence.Senders:
        yield [Task(None, influence.send_rows, output, fetched(graph, own)) for own in kept]
        for segment in oversized:
            try:
                last = self._last_round(segment, Dependence())
            except Undefined:
                continue
            job, outline = self._job_of(segment, self.grouping.dependence), segment.outline
            problem = replace(last.scheme.problem, dependence=self.grouping.dependence)
            scheme, on = policies.build(problem, last.step), job.runner(graph, problem)
            solved = Solved(
                outline.keys, outline.sizes, {0: SegmentEstimate.of(last)}, outline=outline
            )
            change = self.grouping.on_its_group(problem.statistic, solved)
            yield from influence.senders_of(on, scheme, last.state, output, True, change)


def _pooled(results: GroupResults) -> OverTasks:
    return results.pooled


def _tables(results: GroupResults) -> tuple[list[Labels], list[GroupTable]]:
    return results.labels, results.tables


def _by_row(results: GroupResults, folder: str | None) -> Stored:
    return stored(Rows(results.by_row or ()), folder)


def _spilled(
    grouping: Grouping, batches: Sequence[tuple[int, Keyed]], folder: str | None
) -> _Spilled:
    if (part := grouping.part_of_oversized(batches)) is None:
        return _Spilled(None, [Block(Rows(), (np.zeros(0), np.zeros(0)))] * len(grouping.forms))
    segments, outline = part
    each = zip(grouping.forms, segments.rows_of(0))
    blocks = [Block.of(form, rows, folder) for form, rows in each]
    return _Spilled(outline, blocks)


def _rows_of(part: _Spilled, k: int) -> Kept:
    return part.blocks[k].kept
