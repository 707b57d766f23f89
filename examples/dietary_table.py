"""Table 4 of Clemencon, Robbiano and Tressou (2013), on simulated data of the paper's size.

    python examples/dietary_table.py [FIGURE.png]

Its surveys are simulated, not the paper's French ones, so the test masses compare with the paper's
and the volumes do not. The figure shows the set for four substances, projected on pairs.
"""

import sys

import numpy as np
import pandas as pd

from ustat_dask.exposure import Exposure
from ustat_dask.plot import projections

CONSUMERS = 2488
GRAMS = {"dairy": 200, "meat and eggs": 130, "fish": 30, "fruit and vegetables": 330, "other": 600}
# Per food, the number of measurements and their median in mg/kg. With the consumers, the numbers
# give the paper's n: 3,179 for two substances, 3,529 for three and 4,829 for four.
MEASURED = {
    "cadmium": [(70, 0.002), (80, 0.004), (45, 0.02), (120, 0.01), (180, 0.008)],
    "mercury": [(0, 0), (80, 0.002), (116, 0.06), (0, 0), (0, 0)],
    "PCBs": [(70, 2e-4), (80, 3e-4), (116, 4e-3), (0, 0), (84, 5e-5)],
    "sodium": [(220, 900), (260, 2500), (140, 2000), (280, 150), (400, 1800)],
}
TUPLES = 5_000, 10_000, 20_000, 10**6


def simulate(seed=0, consumers=CONSUMERS):
    """A survey with a common appetite behind its amounts, and lognormal measurements."""
    rng = np.random.default_rng(seed)
    appetite = rng.lognormal(0, 0.2, consumers)
    survey = pd.DataFrame(
        {food: appetite * rng.gamma(4, grams / 4, consumers) for food, grams in GRAMS.items()}
    )
    survey["fish"] *= rng.random(consumers) < 0.8
    survey["kg"] = rng.lognormal(np.log(70), 0.18, consumers)
    contamination = {
        substance: {
            food: median * rng.lognormal(0, 0.6, size)
            for food, (size, median) in zip(GRAMS, foods)
            if size
        }
        for substance, foods in MEASURED.items()
    }
    return survey, contamination


def main(figure_path=None, tuples=TUPLES):
    model = Exposure(*simulate(), body_weight="kg")
    table = {}
    for m in 2, 3, 4:
        substances = model.substances[:m]
        # As in the paper, volumes are those of exposures scaled to the unit cube.
        cube = model.sample(10**5, substances=substances, rng=0).max().prod()
        cells = {}
        for count in tuples:
            fitted = model.minimum_volume_set(0.95, substances=substances, n_tuples=count, rng=m)
            test = fitted.test_mass_
            cells[f"B = {count:,}"] = f"{fitted.volume_ / cube:.5f} ({test.estimate:.1%})"
        table[f"M = {m}"] = {"n": sum(test.sizes), "tuples": f"{test.n_total:.2e}", **cells}
    print("Volume, and mass on 1,000,000 fresh exposures, of the sets of mass 95%")
    print(pd.DataFrame(table).to_string())
    if figure_path:
        projections(fitted, model.sample(5_000, rng=1)).savefig(figure_path, dpi=80)


if __name__ == "__main__":
    if len(sys.argv) > 2 or sys.argv[1:] in (["-h"], ["--help"]):
        sys.exit(__doc__)
    main(*sys.argv[1:])
