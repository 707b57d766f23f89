"""Write the table of options.md from what each statistic takes, and why it refuses the rest."""

from pathlib import Path

from ustat_dask.statistics.catalogue import functions, parameters_of
from ustat_dask.statistics.public import declared

PAGE = Path(__file__).with_name("options.md")
HEADING = "## Which statistic takes which\n"
COLUMNS = "weights", "baseline", "within", "between", "serial", "influence", "preserve_dims"
SPELLINGS = {"sample_weight": "weights"}


def takes(function):
    return {SPELLINGS.get(name, name) for name in parameters_of(function)}


def table():
    lines, reasons = ["| | " + " | ".join(COLUMNS) + " |", "|---" * (1 + len(COLUMNS)) + "|"], []
    for name, function in functions().items():
        refuses = {SPELLINGS.get(k, k): why for k, why in declared(function).refuses.items()}
        reasons += [why for why in dict.fromkeys(refuses.values()) if why not in reasons]
        cells = [
            "yes" if option in takes(function) else f"no ({reasons.index(refuses[option]) + 1})"
            for option in COLUMNS
        ]
        lines.append(f"| `{name}` | " + " | ".join(cells) + " |")
    notes = [f"{number}. {why[0].upper()}{why[1:]}." for number, why in enumerate(reasons, 1)]
    return "\n".join(["", *lines, "", *notes, ""])


def page():
    return PAGE.read_text().partition(HEADING)[0] + HEADING + table()


if __name__ == "__main__":
    PAGE.write_text(page())
