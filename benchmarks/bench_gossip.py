"""Gossip: the simulator, actors, faults, and the bound on the bias."""

import asyncio
import math
import os
import signal
import threading
import time
import warnings
from functools import partial
from itertools import product

import networkx as nx
import numpy as np
from distributed import get_task_stream
from harness import main, processes, race, report, timed
from scipy import special

import ustat_dask as ud
from ustat_dask import gossip


def _wine_like(n):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 11)), rng.choice(6, n, p=[0.01, 0.03, 0.43, 0.4, 0.12, 0.01])


def _small_world(n):
    return nx.connected_watts_strogatz_graph(n, 4, 0.3, seed=0)


def _ring_with_chords(n):
    graph = nx.cycle_graph(n)
    graph.add_edges_from([(0, n // 2), (n // 4, 3 * n // 4), (2, 7)])
    return graph


def _worst(found, exact):
    """The largest error of a node, in standard errors of the statistic of all rows."""
    return float(abs(found.estimates - exact.estimate).max() / exact.standard_error)


def _plain_loop(kernel, rows, graph, steps):
    """GoSta-async on Python floats, with the edges drawn beforehand."""
    n, edges = len(rows), list(graph.edges)
    sums, pairs, wakes, visitors = [0.0] * n, [0.0] * n, [0] * n, list(range(n))
    for e in np.random.default_rng(0).integers(len(edges), size=steps).tolist():
        i, j = edges[e]
        total, count = (sums[i] + sums[j]) / 2, (pairs[i] + pairs[j]) / 2
        for k in i, j:
            wakes[k] += 1
            other = visitors[k] != k
            sums[k] = total + (kernel(rows[k], rows[visitors[k]]) * other - total) / wakes[k]
            pairs[k] = count + (other - count) / wakes[k]
        visitors[i], visitors[j] = visitors[j], visitors[i]
    return np.divide(sums, pairs)


def simulator(scale):
    X, clusters = _wine_like(1599)
    graph, ours, theirs = _small_world(1599), int(2e7 * scale) + 10**5, int(1e6 * scale) + 10**5
    loops = {
        "NumPy rows": (lambda a, b: np.linalg.norm(a[0] - b[0]) * (a[1] == b[1]), X),
        "lists and math.dist": (lambda a, b: math.dist(a[0], b[0]) * (a[1] == b[1]), X.tolist()),
    }
    for name, (kernel, rows) in loops.items():
        labelled = list(zip(rows, clusters.tolist()))
        (seconds, found), (peer, plain) = race(
            lambda: gossip.simulate("scatter", (X, clusters), graph=graph, steps=ours, rng=0),
            lambda: _plain_loop(kernel, labelled, graph, theirs),  # noqa: B023
        )
        report(
            f"simulator, scatter, 1,599 nodes, against a loop on {name}",
            ratio=peer / theirs / (seconds / ours),
            ns_a_step=1e9 * seconds / ours,
            loop_ns_a_step=1e9 * peer / theirs,
            estimate=float(found.estimates.mean()),
            loop_estimate=float(plain.mean()),
        )


def step_cost(scale):
    """The difference of two runs, so that reading the graph and the trace cancel."""
    steps = int(1e7 * scale) + 10**5
    for n in (100, 1599, 25_000)[: 3 if scale > 0.1 else 1]:
        rows, graph = _wine_like(n), _small_world(n)
        for algorithm in "gosta-async", "gosta-sync":
            options = {"graph": graph, "algorithm": algorithm, "rng": 0}
            (short, _), (long, _) = race(
                lambda: gossip.simulate("scatter", rows, steps=steps, **options),  # noqa: B023
                lambda: gossip.simulate("scatter", rows, steps=3 * steps, **options),  # noqa: B023
            )
            report(f"{algorithm}, {n:,} nodes", ns_a_step=1e9 * (long - short) / (2 * steps))


class Bare:
    async def echo(self, values):
        return values

    async def call(self, peer, seconds):
        values, calls, end = np.zeros(8), 0, time.perf_counter() + seconds
        while time.perf_counter() < end:
            await peer.echo(values)
            calls += 1
            await asyncio.sleep(0)
        return calls


def _bare_rate(client, addresses, callers, seconds):
    futures = [client.submit(Bare, actor=True, workers=[at], pure=False) for at in addresses]
    actors = [future.result() for future in futures]
    calls = [actors[k % 2].call(actors[1 - k % 2], seconds) for k in range(callers)]
    return sum(call.result() for call in calls) / seconds


def actors(scale):
    """Every edge joins two workers. A run's time includes starting and releasing its actors."""
    x, steps = np.random.default_rng(0).normal(size=16 * 8), int(30_000 * scale) + 500
    with processes(2) as client:
        addresses = sorted(client.scheduler_info()["workers"])
        graph = nx.hypercube_graph(4)
        options = {"graph": graph, "workers": {node: addresses[sum(node) % 2] for node in graph}}
        gossip.run("gini", x, steps=500, **options)
        _bare_rate(client, addresses, 2, 0.2)
        seconds, bare = math.inf, dict.fromkeys((1, 4, 16), 0.0)
        for _ in range(3):  # in turns, and the best of each
            taken, found = timed(lambda: gossip.run("gini", x, steps=steps, **options))
            seconds = min(seconds, taken)
            for k, best in bare.items():
                bare[k] = max(best, _bare_rate(client, addresses, k, 4 * scale + 0.2))
    report(
        "actors, 16 nodes of 8 rows",
        ratio_to_the_best=steps / seconds / max(bare.values()),
        exchanges_a_second=round(steps / seconds),
        bare_calls_a_second_by_callers={k: round(rate) for k, rate in bare.items()},
        refused=found.messages / (2 * steps) - 1,
    )


def ring(scale):
    x = np.sort(np.random.default_rng(0).lognormal(size=12_000))
    graph, truth = _ring_with_chords(12), ud.ustat("gini", x).estimate
    with processes(3) as client:
        for steps in int(3000 * scale) + 100, int(30_000 * scale) + 1000:
            with get_task_stream(client) as stream:
                seconds, found = timed(lambda: gossip.run("gini", x, graph=graph, steps=steps))  # noqa: B023
            report(
                f"ring with chords, sorted rows, {steps:,} exchanges",
                worst_relative_error=float(abs(found.estimates / truth - 1).max()),
                tasks=len(stream.data),
                seconds=seconds,
            )


def once(scale):
    """The worst of ten seeds, capped at 2,000 steps and left to end."""
    rng, graph = np.random.default_rng(0), _ring_with_chords(16)
    x = rng.lognormal(size=16 * max(int(20_000 * scale), 600))
    for name, rows in {"shuffled": x, "sorted": np.sort(x), "Gaussian": np.log(x)}.items():
        exact, seeds = ud.ustat("gini", rows), range(max(int(10 * scale), 1))
        for algorithm, steps in ("once", 2000), ("once", None), ("gosta-async", 3000):
            options = {"graph": graph, "algorithm": algorithm, "steps": steps}
            with warnings.catch_warnings(action="ignore"):
                runs = [
                    timed(partial(gossip.simulate, "gini", rows, rng=s, **options)) for s in seeds
                ]
            errors = [own.standard_errors / exact.standard_error - 1 for _, own in runs]
            report(
                f"{algorithm}, 16 nodes, {len(x):,} {name} rows, steps={steps}",
                worst_in_standard_errors=max(_worst(own, exact) for _, own in runs),
                standard_errors_off_by=float(np.abs(errors).max()),
                most_steps=max(own.steps for _, own in runs),
                seconds=min(seconds for seconds, _ in runs),
            )


def hospitals(scale):
    """Five nodes on actors. The first has no case."""
    rng, nodes = np.random.default_rng(0), {}
    for k, size in enumerate([40, 300, 1500, 5000, 20_000]):
        ill = rng.random(size) < 0.05 * k
        risk = special.expit(rng.normal(1.2 * ill + 0.2 * k - 2))
        nodes[k] = risk[~ill], risk[ill]
    exact = ud.ustat("auc", *map(np.concatenate, zip(*nodes.values())))
    algorithms = "histograms", "once"
    with processes(2):
        for algorithm, graph in product(algorithms, (nx.cycle_graph, nx.complete_graph)):
            run = partial(gossip.run, "auc", nodes=nodes, graph=graph(5), algorithm=algorithm)
            runs = [timed(run) for _ in range(max(int(20 * scale), 1))]
            report(
                f"{algorithm}, five hospitals, {graph.__name__}",
                worst_in_standard_errors=max(_worst(own, exact) for _, own in runs),
                median_steps=float(np.median([own.steps for _, own in runs])),
                most_steps=max(own.steps for _, own in runs),
                seconds=float(np.median([seconds for seconds, _ in runs])),
            )


def _sites(count):
    """Their scores are whole numbers, so that the bins lose nothing."""
    rng = np.random.default_rng(0)
    return {k: (rng.integers(200, size=300), rng.integers(56, 256, size=100)) for k in range(count)}


def _gap(found, nodes):
    left = [own for node, own in nodes.items() if node not in found.lost_nodes]
    exact = ud.ustat("auc", *map(np.concatenate, zip(*left)))
    assert found.converged and found.sizes == exact.sizes
    return float(abs(found.estimates - exact.estimate).max())


def many_sites(scale):
    nodes, seeds = _sites(64), range(max(int(10 * scale), 1))
    run = partial(gossip.simulate, "auc", nodes=nodes, graph=_small_world(64))
    for name, bins in {"given": np.arange(257), "found": None}.items():
        runs = [run(bins=bins, rng=seed) for seed in seeds]
        report(
            f"histograms, 64 sites, edges {name}",
            median_steps=float(np.median([own.steps for own in runs])),
            worst_gap=max(_gap(own, nodes) for own in runs),
        )


def steps_of_gosta(scale):
    """After c max(rows a node / visitor_rows, 1) / gap steps: the median of five seeds."""
    graphs = {"ring": nx.cycle_graph(8), "chords": _ring_with_chords(16), "world": _small_world(32)}
    for (name, graph), each, order in product(graphs.items(), (8, 512), (np.asarray, np.sort)):
        x = order(np.random.default_rng(0).lognormal(size=len(graph) * each))
        unit = max(each / 64, 1) / gossip.spectral_gap(graph)
        exact, factor = ud.ustat("gini", x), max(100 * scale, 5)
        run = partial(gossip.simulate, "gini", x, graph=graph, steps=int(factor * unit))
        worst = np.median([_worst(run(rng=s), exact) for s in range(max(int(5 * scale), 1))])
        report(
            f"GoSta, {name}, {each} rows a node, {order.__name__}, c = {factor:g}",
            worst_in_standard_errors=worst,
        )


def _with_kills(run, times):
    """The seconds of an unharmed run; and of each other, with its result."""
    rng, runs = np.random.default_rng(0), []
    with processes(4) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "gossip lost")
        run()
        whole, _ = timed(run)
        for _ in range(times):
            victim = list(client.run(os.getpid).values())[rng.integers(4)]
            killer = threading.Timer(rng.uniform(0, whole), os.kill, (victim, signal.SIGKILL))
            killer.start()
            runs.append(timed(run))
            killer.join()
            time.sleep(1)
            client.wait_for_workers(4, timeout=60)
    return {
        "runs_ended": len(runs),
        "runs_with_a_loss": sum(bool(own.lost_nodes) for _, own in runs),
        "longest_seconds": max(seconds for seconds, _ in runs),
        "unharmed_seconds": whole,
    }, [own for _, own in runs]


def kills(scale):
    rng, graph = np.random.default_rng(0), nx.random_regular_graph(6, 64, seed=0)
    nodes, errors = {node: rng.normal(size=8) for node in graph}, []
    run = partial(gossip.run, "gini", nodes=nodes, graph=graph, steps=5000, algorithm="gosta-async")
    figures, runs = _with_kills(run, max(int(20 * scale), 1))
    for found in runs:
        left = [rows for node, rows in nodes.items() if node not in found.lost_nodes]
        truth = ud.ustat("gini", np.concatenate(left)).estimate
        errors.append(float(abs(found.estimates.median() / truth - 1)))
    report("64 nodes, one of 4 workers killed", **figures, worst_of_the_median_node=max(errors))


def masked_kills(scale):
    nodes, graph = _sites(64), nx.random_regular_graph(6, 64, seed=0)
    run = partial(gossip.run, "auc", nodes=nodes, graph=graph, bins=np.arange(257))
    figures, runs = _with_kills(run, max(int(20 * scale), 1))
    gap = max(_gap(own, nodes) for own in runs)
    report("64 masked sites, one of 4 workers killed", **figures, worst_gap=gap)


def bound(scale):
    x, seeds = np.random.default_rng(0).lognormal(size=49), max(int(2000 * scale), 20)
    truth = ud.ustat("gini", x).estimate
    graphs = {
        "grid": nx.grid_2d_graph(7, 7),
        "Watts-Strogatz": _small_world(49),
        "complete": nx.complete_graph(49),
    }
    for name, graph in graphs.items():
        options = {"graph": graph, "steps": 20_000, "algorithm": "gosta-sync"}
        traces = (gossip.simulate("gini", x, rng=seed, **options).trace for seed in range(seeds))
        mean = sum(trace.fillna(0) for trace in traces) / seeds
        bias = np.linalg.norm(mean - truth, axis=1)
        limit = gossip.bias_bound("gini", x, graph=graph, steps=mean.step.values)
        report(f"bound, {name}", largest_bias_over_bound=float((bias / limit).max()))


if __name__ == "__main__":
    parts = simulator, step_cost, actors, ring, once, hospitals, many_sites, steps_of_gosta
    main(__doc__, *parts, kills, masked_kills, bound)
