"""An experiment's results as one HTML page, which asks for nothing over the network."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ...extras import require
from ..dvc_study import SIGNIFICANCE
from ..methods import OURS, YARDSTICKS, title
from ..noise import leaders
from ..summary import Summary


def check_can_render() -> None:
    require("matplotlib", "report")


def render_report(results: dict[str, Any]) -> str:
    """`results` come from `Experiment.run`, or from the JSON that `dvcsh evaluate` wrote."""
    check_can_render()
    from . import figures

    pages = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"method": title, "count": "{:,}".format, "figure": _two_digits}
    return pages.get_template("page.html").render(
        results,
        summary=Summary(results["summary"]),
        figures=figures.draw_all(results),
        colours=figures.colours(results["settings"]["methods"]),
        leaders=leaders,
        ours=OURS,
        yardsticks=YARDSTICKS,
        significance=SIGNIFICANCE,
    )


def _two_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}" if value >= 0.001 else "< 0.001"
