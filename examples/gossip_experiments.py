"""The experiments of Colin, Bellet, Salmon and Clemencon (2015), with one row a node.

Within-cluster scatter on Wine Quality (Cortez et al. 2009), the quality marks being the clusters,
and the AUC on svmguide3 (Hsu, Chang and Lin) of the difference of the class means.
"""

import argparse
import math
from pathlib import Path

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file

import ustat_dask as ud
from ustat_dask import gossip, plot

AIM = 0.2


def grid(n):
    """As square as n allows; its last row may be short."""
    side = math.ceil(math.sqrt(n))
    whole = nx.grid_2d_graph(side, side)
    return whole.subgraph(list(whole)[:n]).copy()


GRAPHS = {
    "grid": grid,
    "Watts-Strogatz": lambda n: nx.connected_watts_strogatz_graph(n, 4, 0.3, seed=0),
    "complete": nx.complete_graph,
}


def tables(data):
    """Per kernel, one row a node in random order: the values, and their clusters or classes."""
    wine = pd.read_csv(data / "wine/winequality-red.csv", sep=";").sample(frac=1, random_state=0)
    features, y = load_svmlight_file(data / "svmguide3/svmguide3")
    features, order = features.toarray(), np.random.default_rng(0).permutation(len(y))
    scores = features @ (features[y > 0].mean(axis=0) - features[y < 0].mean(axis=0))
    return {
        "scatter": (wine.drop(columns="quality").to_numpy(), wine["quality"].to_numpy()),
        "auc": (scores[order], y[order]),
    }


class Experiment:
    def __init__(self, kernel, table, graph):
        values, labels = (column[: len(graph)] for column in table)
        self.kernel, self.graph = kernel, graph
        # Dealt samples would put all positives side by side, so each node is given its row.
        rows = [(values[k : k + 1], labels[k : k + 1]) for k in range(len(graph))]
        samples = [(values, labels)]
        if kernel == "auc":
            rows = [(x[y < 0], x[y > 0]) for x, y in rows]
            samples = ud.split(values, labels)
        self.nodes = dict(zip(graph, rows))
        self.truth = ud.ustat(kernel, *samples, design="complete").estimate

    def run(self, algorithm, steps, seed=0):
        options = {"graph": self.graph, "steps": steps, "algorithm": algorithm, "rng": seed}
        return gossip.simulate(self.kernel, nodes=self.nodes, **options)

    def errors(self, result):
        """The mean relative error by step. A node with no estimate counts as wholly wrong."""
        return abs(result.trace / self.truth - 1).fillna(1).mean("node")

    def steps_to_aim(self, result):
        errors = self.errors(result)
        steps, above = errors.step.values, np.flatnonzero(errors.values > AIM)
        if above[-1] + 1 == len(steps):
            return math.nan
        around = [above[-1] + 1, above[-1]]
        return np.interp(AIM, errors.values[around], steps[around])


def compare(by_kernel, rows, steps, out):
    figure, panels = plt.subplots(2, 3, figsize=(12, 7), sharey="row", layout="constrained")
    lines = []
    for (kernel, table), row in zip(by_kernel.items(), panels):
        for (name, make), ax in zip(GRAPHS.items(), row):
            trial = Experiment(kernel, table, make(min(len(table[0]), rows)))
            runs = {a: trial.run(a, steps) for a in ("gosta-sync", "gosta-async", "u2")}
            plot.gossip_error(runs, trial.truth, ax=ax).set_title(f"{kernel}, {name}")
            errors = {a: float(trial.errors(run)[-1]) for a, run in runs.items()}
            gap = gossip.spectral_gap(trial.graph)
            lines.append({"kernel": kernel, "graph": name, "gap": gap, **errors})
            if (kernel, name) == ("scatter", "grid"):
                pos = {node: node for node in trial.graph}
                drawn = plot.gossip_network(runs["gosta-async"], trial.graph, trial.truth, pos=pos)
                drawn.figure.savefig(out / "gossip_network.png", dpi=70)
    figure.savefig(out / "gossip_errors.png", dpi=70)
    print(f"Mean relative error after {steps:,} steps")
    print(pd.DataFrame(lines).to_string(index=False, float_format="{:.2g}".format))


def growth(table, sizes, steps, seeds, ax):
    found = {}
    for n in sizes:
        trial = Experiment("scatter", table, GRAPHS["Watts-Strogatz"](n))
        found[n] = {
            a: np.median([trial.steps_to_aim(trial.run(a, steps, seed)) for seed in range(seeds)])
            for a in ("gosta-sync", "gosta-async", "u2")
        }
    frame = pd.DataFrame(found).T.rename_axis("nodes")
    frame.plot(ax=ax, loglog=True, marker="o", ylabel=f"steps to an error of {AIM:.0%}")
    print(f"\nSteps to a mean error of {AIM:.0%}: scatter, Watts-Strogatz, median of {seeds} runs")
    print(frame.to_string(float_format="{:,.0f}".format))


def against_master(table, rows, seeds, ax):
    n = min(len(table[0]), rows)
    messages = n * (n + 1)
    trials = {name: Experiment("scatter", table, make(n)) for name, make in GRAPHS.items()}
    some = trials["complete"]
    runs = {
        f"GoSta, {name}": [trial.run("gosta-async", messages // 2, s) for s in range(seeds)]
        for name, trial in trials.items()
    }
    runs["master"] = [some.run("master", messages, seed) for seed in range(seeds)]
    plot.gossip_error({k: v[0] for k, v in runs.items()}, some.truth, against="messages", ax=ax)
    ax.set_ylim(bottom=1e-3)
    shares, found = np.array([0.01, 0.1, 0.5, 1]), {}
    for name, results in runs.items():
        errors = sum(map(some.errors, results)) / seeds
        found[name] = np.interp(shares * results[0].steps, errors.step, errors)
    frame = pd.DataFrame(found, (shares * messages).astype(int)).rename_axis("messages")
    print(f"\nMean relative error at equal messages: scatter, mean of {seeds} runs")
    print(frame.to_string(float_format="{:.3f}".format))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with wine/ and svmguide3/")
    parser.add_argument("out", type=Path, help="a folder for the figures")
    parser.add_argument("--rows", type=int, default=1599, help="the most nodes")
    parser.add_argument("--steps", type=int, default=3_000_000)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    by_kernel = tables(options.data)
    compare(by_kernel, options.rows, options.steps, options.out)
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    sizes = [options.rows // part for part in (8, 4, 2, 1)]
    growth(by_kernel["scatter"], sizes, options.steps, options.seeds, left)
    against_master(by_kernel["scatter"], options.rows, options.seeds, right)
    figure.savefig(options.out / "gossip_growth.png", dpi=70)


if __name__ == "__main__":
    main()
