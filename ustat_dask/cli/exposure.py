"""`ustat exposure`: a report of means, quantiles, shares above limits and the foods behind them."""

import json
import warnings
from argparse import Namespace
from collections.abc import Hashable, Iterator

import pandas as pd

from .._utils.aliases import Json
from .._utils.errors import Undefined
from .._utils.messages import listed, warn
from .._utils.options import seed_of
from ..exposure import Exposure
from ..exposure.contamination import in_memory
from ..exposure.groups import naturally_sorted
from ..exposure.result import ExposureResult
from ..inference.printing import MOST_ROWS
from ..io import opening
from ..io.paths import is_file
from ..io.reports import as_records, write_report
from ..io.tables.text import Spelling
from . import output, tables
from .scheduler import connected

_LABELS = "substance", "question", "q", "limit", "food"
_OF_FOODS = "food's share"
_NUMBERS = ["estimate", "standard_error", "low", "high"]

Asked = tuple[dict[str, Hashable], ExposureResult]
"""The labels of a question, and its answer."""


def exposure(arguments: Namespace) -> str:
    arguments.sources = [arguments.survey, arguments.measurements]
    output.check_paths(arguments)
    arguments.pairwise |= arguments.output_pairs is not None
    if arguments.pairwise and not arguments.groupby:
        raise ValueError("--pairwise compares the groups of --groupby, which is not given")
    if taken := set(arguments.groupby) & {*_LABELS, *_NUMBERS, "n", "unit", "note"}:
        raise ValueError(f"--groupby {listed(taken)} is also a column of the report; rename it")
    seed = seed_of(arguments.seed)
    with connected(arguments.scheduler):
        model = _model(arguments)
        answers = _answers(model, arguments, seed, of_foods := list[str]())
        asked = [(labels, naturally_sorted(result)) for labels, result in answers]
    frame = _joined([(labels, _rows(result)) for labels, result in asked])
    for warning in of_foods if arguments.json or len(_to_print(frame)) == len(frame) else ():
        warn(warning)
    facts: dict[str, Json] = {"kernel": "exposure", "concentration": arguments.concentration}
    if unmeasured := model.summary().query("measurements == 0").index.tolist():
        facts["unmeasured"] = (
            ", ".join(f"{one} in {food}" for one, food in unmeasured) + "; taken as 0"
        )
    if any(result.design != "complete" for _, result in asked):
        facts["seed"] = str(seed)
    texts, content = (
        [tables.of_exposure(_to_print(frame), facts)],
        facts | {"rows": as_records(frame)},
    )
    if arguments.output is not None:
        write_report(arguments.output, frame, None, facts)
    if arguments.pairwise:
        along = arguments.groupby[0] if len(arguments.groupby) == 1 else "group"
        pairs = _joined([(labels, result.pairwise(along)) for labels, result in asked])
        texts.append(tables.of_pairs(tables.with_blanks(_to_print(pairs)), along, "holm"))
        content["pairs"] = as_records(pairs)
        if arguments.output_pairs is not None:
            write_report(arguments.output_pairs, pairs, None, facts | {"adjust": "holm"})
    if len(_to_print(frame)) < len(frame) or (
        arguments.pairwise and len(_to_print(pairs)) < len(pairs)
    ):
        texts.append(
            "Where a table is long, the foods' shares are only in the files and in --json."
        )
    return json.dumps(content, allow_nan=False) if arguments.json else "\n\n".join(texts)


def _to_print(frame: pd.DataFrame) -> pd.DataFrame:
    """The foods' many rows would push the main answers out of a long table."""
    if len(frame) <= MOST_ROWS:
        return frame
    return frame[frame.index.get_level_values("question") != _OF_FOODS]


def _model(arguments: Namespace) -> Exposure:
    spelling = vars(Spelling.of(**vars(arguments)))
    survey, measurements = (
        opening.open(own, **spelling) if is_file(own) else own for own in arguments.sources
    )
    table = in_memory(measurements)
    named = isinstance(table, pd.DataFrame) and "food" in table
    return Exposure(
        survey,
        table,
        foods=table["food"].dropna().unique().tolist() if named else None,
        body_weight=arguments.body_weight,
        weights=arguments.weight,
        cluster=arguments.cluster,
        strata=arguments.strata,
        concentration=arguments.concentration,
        non_detects=arguments.non_detects,
    )


def _answers(
    model: Exposure, arguments: Namespace, seed: int, of_foods: list[str]
) -> Iterator[Asked]:
    """The warnings about the foods' shares go to `of_foods`, since those may not be shown."""
    limits, groupby = _limits(model, arguments.limit), arguments.groupby or None
    options = {"groupby": groupby, "n_tuples": arguments.tuples, "rng": seed}
    for substance in model.substances:
        yield {"substance": substance, "question": "mean"}, model.mean(substance, groupby=groupby)
        for q in arguments.q:
            labels = {"substance": substance, "question": "quantile", "q": q}
            yield labels, model.quantile(q, substance, **options)
        for limit in limits[substance]:
            labels = {"substance": substance, "question": "share above", "limit": limit}
            yield labels, model.exceedance({substance: limit}, **options)
            try:
                with warnings.catch_warnings(record=True) as caught:
                    foods = model.shares(above={substance: limit}, **options)
            except Undefined:  # nobody passes the limit, which the row above says
                continue
            of_foods += [str(own.message) for own in caught]
            yield labels | {"question": _OF_FOODS}, foods


def _limits(model: Exposure, words: list[str]) -> dict[Hashable, list[float]]:
    by_name = {str(own): own for own in model.substances}
    limits: dict[Hashable, list[float]] = {own: [] for own in model.substances}
    for word in words:
        name, _, number = word.rpartition("=")
        name = name.strip() or (next(iter(by_name)) if len(by_name) == 1 else "")
        try:
            limits[by_name[name]].append(float(number))
        except (KeyError, ValueError):
            raise ValueError(
                f"--limit {word} must be SUBSTANCE=NUMBER, as in {next(iter(by_name))}=0.5; "
                f"the substances are {listed(by_name)}"
            ) from None
    return limits


def _rows(result: ExposureResult) -> pd.DataFrame:
    frame = result.to_frame().assign(unit=result.unit or "")
    if not result.counts:
        frame = frame.reset_index(drop=True).assign(n=result.sizes[0])
    return frame[[*_NUMBERS, "n", "unit", "note"]]


def _joined(parts: list[tuple[dict[str, Hashable], pd.DataFrame]]) -> pd.DataFrame:
    """One table. A label that a question lacks is missing."""
    flat = [
        own.reset_index(drop=own.index.names == [None]).assign(**labels) for labels, own in parts
    ]
    table = pd.concat(flat, ignore_index=True)
    keys = [name for name in parts[0][1].index.names if name is not None]
    return table.set_index([*(name for name in _LABELS if name in table), *keys])
