"""How a generation's codes are arranged for search: in cells if they cluster, else by parts.

The rest of the package uses only the names below, and the rest of the SQL only the functions of sql/layouts/seam.sql.
"""

from .choice import Figures, Places, Sample, balance, figures, load
from .layout import DRIFT_LIMIT, Balance, Ints, Layout
from .space_trial import SpaceTrial
from .trial import TRIAL_ROWS, Trial, Tuning

__all__ = [
    "DRIFT_LIMIT",
    "TRIAL_ROWS",
    "Balance",
    "Figures",
    "Ints",
    "Layout",
    "Places",
    "Sample",
    "SpaceTrial",
    "Trial",
    "Tuning",
    "balance",
    "figures",
    "load",
]
