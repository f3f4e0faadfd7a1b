"""Draws docs/time-by-size.svg from the table of search times in docs/figures.md.

python benchmarks/plot.py
"""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
SET = "CIFAR-100"
# Each line's column in the table, its name in the plot, and its colour.
LINES = [
    ("HNSW, ms", "HNSW, default settings", "#b45309"),
    ("Ours, ms", "dvcsh_pg with labels", "#1d4ed8"),
]


def measured_rows() -> list[dict[str, str]]:
    """The rows of `SET` in the first table that has the columns of `LINES`."""
    blocks = (DOCS / "figures.md").read_text().split("\n\n")
    table = next(block for block in blocks if all(f"| {column} |" in block for column, _, _ in LINES))
    heads, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines())
    return [dict(zip(heads, row, strict=True)) for row in rows if row[0] == SET]


def main() -> None:
    rows = measured_rows()
    sizes = [int(row["Rows"].replace(",", "")) for row in rows]
    # Text stays text, and the ids are fixed, so the file is small and changes only with the figures.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "dvcsh", "font.size": 11})
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for column, name, colour in LINES:
        axes.plot(sizes, [float(row[column]) for row in rows], "o-", color=colour, label=name)
    axes.set(xscale="log", xlabel=f"Rows in the table ({SET})", ylabel="Milliseconds a query", ylim=(0, None))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(DOCS / "time-by-size.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
