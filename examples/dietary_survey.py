"""Exposure to mercury and cadmium, from a consumption survey and separate measurements.

    python examples/dietary_survey.py FOLDER [FIGURE.png]

FOLDER holds {mercury,cadmium}_consumption.csv (CDC, NHANES 2009-10; g/day) and
{mercury,cadmium}_concentration.csv (FDA, Total Diet Study 2003-15; mg/kg, non-detects as 0).
Exposures are then in micrograms per kilogram of body weight and day.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from ustat_dask.exposure import Exposure
from ustat_dask.plot import exceedance_curve, region

SUBSTANCES = "cadmium", "mercury"
CAVEAT = (
    "The match of survey foods to measured foods is model-labelled and partial: it leaves out "
    "most mixed dishes.\nThese figures are no health estimate, and the limits are for illustration."
)


def load(folder):
    """The survey, and the measurements as a long table."""
    first, second = (pd.read_csv(Path(folder, f"{s}_consumption.csv")) for s in SUBSTANCES)
    survey = first.merge(second[["SEQN", *second.columns.difference(first.columns)]], on="SEQN")
    measurements = pd.concat(
        pd.read_csv(Path(folder, f"{s}_concentration.csv")).assign(substance=s) for s in SUBSTANCES
    )
    return survey, measurements.rename(columns={"conc": "concentration", "lod": "detection_limit"})


def exposure(survey, measurements, non_detects="zero", weights=None):
    return Exposure(
        survey,
        measurements,
        foods=measurements.food.unique(),
        body_weight="body_weight_kg",
        weights=weights,
        non_detects=non_detects,
    )


def main(folder, figure_path="dietary_survey.png"):
    survey, measurements = load(folder)
    model = exposure(survey, measurements)
    print(CAVEAT, model, sep="\n\n")

    print("\nMean exposure, with its standard error")
    variants = {
        "non-detects as 0": model,
        "as half the limit": exposure(survey, measurements, "half"),
        "as the limit": exposure(survey, measurements, "limit"),
        "as 0, survey weights": exposure(survey, measurements, weights="survey_weight"),
    }
    for name, variant in variants.items():
        means = {s: variant.mean(s) for s in SUBSTANCES}
        texts = [f"{s} {r.estimate:.8f} ({r.standard_error:.5f})" for s, r in means.items()]
        print(f"  {name:<22}", *texts, sep="  ")

    print("\nEach food's share", model.shares().round(3), sep="\n")
    above = model.exceedance({"mercury": 0.05}, rng=0)
    print("", above, "", above.breakdown.head(4).round(4), sep="\n")
    print("", model.exceedance({"mercury": 0.05, "cadmium": 0.2}, how="any", rng=0), sep="\n")
    print("", model.quantile(0.95, "cadmium", rng=0), sep="\n")

    fitted = model.minimum_volume_set(0.95, rng=0)
    print(
        f"\nThe 95% region has {len(fitted.boxes_)} boxes and the area {fitted.volume_:.3g}. "
        f"It holds {fitted.test_mass_.estimate:.2%} of fresh exposures; Phi is {fitted.phi_:.2f}."
    )
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    region(fitted, model.sample(10_000, rng=1), ax=left)
    exceedance_curve(model, "mercury", rng=0, ax=right)
    figure.suptitle("Partial exposures (µg/kg/day), from a model-labelled food match")
    figure.savefig(figure_path, dpi=90)
    plt.close(figure)
    print(f"The figure is in {figure_path}")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
