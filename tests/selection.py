"""Which runs of the tests there are, and which of them are left to `make test-long`."""

from collections import defaultdict


def wants_pgvector(item):
    """Whether this run's database has pgvector, or None if the test has no such choice."""
    return _parameters(item).get("with_pgvector")


def is_ruled_out(item):
    marker = {True: "no_pgvector", False: "pgvector"}.get(wants_pgvector(item))
    return bool(marker and item.get_closest_marker(marker))


def further_runs(items):
    """Of each test marked `partly_long`, the runs beyond a few that have each parameter's every value between them."""
    runs_of = defaultdict(list)
    for item in items:
        if item.get_closest_marker("partly_long") and not item.get_closest_marker("long"):
            runs_of[item.path, item.originalname].append(item)
    for runs in runs_of.values():
        quick = _covering(runs)[: runs[0].get_closest_marker("partly_long").kwargs.get("runs")]
        yield from (run for run in runs if run not in quick)


def _covering(runs):
    values = {run: {(name, id(value)) for name, value in _parameters(run).items()} for run in runs}
    uses, chosen = dict.fromkeys(set().union(*values.values()), 0), []
    while not chosen or not all(uses.values()):
        # Taking the least used values next has the short lists go round and round beside the long ones.
        chosen.append(min(runs, key=lambda run: _wear([uses[value] for value in values[run]])))
        uses |= {value: uses[value] + 1 for value in values[chosen[-1]]}
    return chosen


def _wear(uses):
    return -uses.count(0), sum(uses)


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}
