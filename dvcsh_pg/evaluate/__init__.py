"""Measure search quality: of our methods, of any estimator, or of ready codes. See docs/evaluation.md.

task = Task(X, y, standard_split(len(X), n_queries=1000, n_train=20_000))
model = task.fit(dv.METHODS["sdh"](n_bits=64))
task.score(model, weighted=False).map

`Experiment` compares many methods over repeated runs, and `render_report` draws its results.
`compare_maps` scores the map of a query space beside ridge regression and CCA.
"""

from .experiment import Experiment
from .maps import MapScore, compare_maps
from .msidx import MSIDX
from .report import render_report
from .scores import Scores
from .splits import Split, standard_split, unseen_class_split
from .task import Task
from .yardsticks import ClassifierRanking, FloatSearch

__all__ = [
    "MSIDX",
    "ClassifierRanking",
    "Experiment",
    "FloatSearch",
    "MapScore",
    "Scores",
    "Split",
    "Task",
    "compare_maps",
    "render_report",
    "standard_split",
    "unseen_class_split",
]
