"""Whether an index needs a new model or new cells. `status` reports this verdict, and `maintain` acts on it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..build.comparing import PAIR_COUNTS
from ..build.pair_sample import unknown_keys_warning
from ..catalog import stored
from ..catalog.generation import Generation
from ..catalog.stored import Stored
from ..catalog.templates import ident, sql
from ..client.nodes import Node, on_each
from ..client.steps import Operation, value
from ..layouts import DRIFT_LIMIT
from ..store import lessons
from ..store.health import LOST_MODEL, OF_THE_TABLE
from ..store.lessons import Lesson
from ..store.rows import SEE_ALL
from . import pair_watch, rules
from .glance import Glance, glance
from .pair_watch import PairLook
from .rules import ENOUGH_PAIRS, ENOUGH_TO_TRAIN, Table

TRAIN, REGROUP = "train", "regroup"
# The remedy of a reason that only training answers, where the model is the user's.
NEW_MODEL = "new model"

_UNTRAINED = "the index is untrained, so searches scan the table"
_SAMPLE_ROWS = 1000
_MOST_SAMPLE_ROWS = 4000
# A sample with fewer labelled rows than this cannot speak for the labels.
_LEAST_LABELLED = 200
# The labels of such a table are counted again once this share of them, and so many, may have been written.
_RECOUNT_SHARE, _RECOUNT_WRITES = 0.05, 20
# A large table that is written to all the time would be read in every look. It rests a second for each so many rows.
_RESTING_TABLE, _ROWS_A_SECOND_OF_REST = 200_000, 2000
# After a rebuild that did not help, the table has to grow or shrink by this factor, unless its labels change.
_MATERIAL_GROWTH = 1.5


class Reason(NamedTuple):
    remedy: str
    text: str
    shard: int | None = None

    @property
    def gist(self) -> str:
        """The same for reasons that differ only in their figures."""
        return re.sub(r"about |[\d,.]+|(?<=class)es", "", self.text)

    def __str__(self) -> str:
        return f"on shard {self.shard}, {self.text}" if self.shard else self.text


class Setback(NamedTuple):
    """A rebuild that was refused or did not help, and the table as it was then."""

    why: str
    # Of the reasons that it was to answer.
    gists: list[str]
    lesson: Lesson
    # This compares only within one generation.
    drift: float | None = None

    @classmethod
    def all_of(cls, generation: Generation | None) -> dict[str, "Setback"]:
        """By remedy."""
        noted = generation.report.get("setbacks", {}) if generation else {}
        return {remedy: cls(**own | {"lesson": Lesson(**own["lesson"])}) for remedy, own in noted.items()}

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"lesson": self.lesson.to_json()}

    def stands(self, table: Table, drift: float) -> bool:
        """False once the table, its labels or its pairs have changed materially."""
        fewer, more = sorted((self.lesson.rows, table.rows))
        if more > _MATERIAL_GROWTH * fewer or (self.drift and not 1 / DRIFT_LIMIT < drift / self.drift < DRIFT_LIMIT):
            return False
        return not any(rule(self.lesson, table) for rule in (rules.changed_labels, rules.more_labels, rules.more_pairs))


class _Recount(NamedTuple):
    """What the last count of all labels found, in a table with too few of them for a sample."""

    writes: int
    # Whether the sample had hinted at a change.
    suspected: bool = False
    reasons: Sequence[str] = ()
    # By the server's clock.
    time: float = 0.0


@dataclass
class Verdict:
    index: Stored
    glances: list[Glance]
    reasons: list[Reason] = field(default_factory=list)
    # What is not worth a rebuild now, in sentences.
    remarks: list[str] = field(default_factory=list)
    # The setbacks that still stand, by remedy.
    setbacks: dict[str, Setback] = field(default_factory=dict)
    # What to note in the report, if all labels were counted.
    recount: dict[str, Any] | None = None
    pairs: PairLook = field(default_factory=PairLook)

    @property
    def rows(self) -> int:
        return sum(seen.found.rows for seen in self.glances)

    @property
    def drift(self) -> float:
        return max(seen.found.drift or 1.0 for seen in self.glances)

    def calling_for(self, remedy: str) -> list[Reason]:
        return [reason for reason in self.reasons if reason.remedy == remedy]

    def put_off(self, remedy: str, setback: Setback) -> None:
        """Withdraw the reasons for `remedy`, unless one has come up since the setback."""
        self.setbacks[remedy], reasons = setback, self.calling_for(remedy)
        if reasons and {reason.gist for reason in reasons} <= set(setback.gists):
            self.reasons = [reason for reason in self.reasons if reason not in reasons]
            self.remarks.append(
                f"No rebuild is due until the table or its labels change further, although {reasons[0]}. {setback.why}"
            )

    def advice(self, others: list[str]) -> list[str]:
        """The verdict in sentences, and then the other advice. That tells of a lost model already."""
        reasons = [reason for reason in self.reasons if reason.text != LOST_MODEL and reason.remedy != NEW_MODEL]
        if of_given := self.calling_for(NEW_MODEL):
            reasons.insert(0, Reason(NEW_MODEL, "; ".join(map(str, of_given))))
        return [*map(_sentence, reasons), *self.remarks, *others]


def _sentence(reason: Reason) -> str:
    if reason.remedy == NEW_MODEL:
        return (
            f"Train a new model: {reason}. The present one was given, so a rebuild keeps it unless it gets another, "
            'or a method such as model="dvcsh".'
        )
    return f"{f'Shard {reason.shard}: ' if reason.shard else ''}Rebuild: {reason.text}."


def judge(index: Stored, shards: Sequence[Node], *, thorough: bool = False) -> Operation[Verdict]:
    """Unless `thorough`, a table with very few labels has them counted only if they may have changed."""
    generation, name = index.current, index.definition.name
    lesson, setbacks = Lesson.of(generation) if generation else Lesson(), Setback.all_of(generation)
    keys = {key for known in (lesson, *(setback.lesson for setback in setbacks.values())) for key in known.witnesses}
    nodes = shards or [Node()]
    size = max(_sample_size(lesson) // len(nodes), _SAMPLE_ROWS)
    verdict = Verdict(index, (yield from on_each((node, glance(node, name, size, sorted(keys))) for node in nodes)))
    if any(_number(seen.index) != _number(index) for seen in verdict.glances):
        # A rebuild may just have gone live.
        latest = yield from stored.read(name, to_maintain=True)
        if _number(latest) != _number(index):
            return (yield from judge(latest, shards, thorough=thorough))
    healths = [seen.found.health for seen in verdict.glances]
    if any(health.mirror or health.fault in OF_THE_TABLE for health in healths):
        return verdict
    if any(seen.found.readable and not seen.sees_rows for seen in verdict.glances):
        verdict.remarks = [
            f"Row-level security may hide rows from the index's owner, which stops all upkeep. {SEE_ALL}"
        ]
    if index.definition.pairs and not index.definition.shard:
        verdict.pairs = yield from pair_watch.look([seen.site for seen in verdict.glances], generation, thorough)
    if not generation:
        return _minding_pairs(_of_untrained(verdict))
    verdict.reasons = [reason for seen in verdict.glances for reason in _lost_parts(generation, seen)]
    table = Table(
        verdict.rows,
        generation.width,
        [row for seen in verdict.glances for row in seen.labelled],
        {key: classes for seen in verdict.glances for key, classes in seen.witnesses.items()},
        verdict.pairs.sketch,
    )
    if all(seen.share for seen in verdict.glances):
        # A shard has only some of the rows that its model learned from.
        if index.definition.learned and not index.definition.shard:
            table = yield from _judge_model(verdict, generation, lesson, table, thorough)
        verdict.reasons += [reason for seen in verdict.glances for reason in _reasons_of_cells(generation, seen, table)]
    for remedy, setback in setbacks.items():
        if setback.stands(table, verdict.drift):
            verdict.put_off(remedy, setback)
    return _minding_pairs(verdict)


def _minding_pairs(verdict: Verdict) -> Verdict:
    """No training is due while it would fail for want of the pairs. An index that lacks usable ones says so."""
    generation, (sketch, fault, _) = verdict.index.current, verdict.pairs
    if fault:
        verdict.reasons = [reason for reason in verdict.reasons if reason.remedy != TRAIN]
        verdict.remarks.append(fault)
    elif sketch and sketch.count < ENOUGH_PAIRS and generation and generation.recipe and not _is_supervised(generation):
        verdict.remarks.append(
            f"The model is waiting for pairs, and {ident(verdict.index.definition.pairs or '')} has {sketch.count}. "
            f"Maintain trains it when {ENOUGH_PAIRS} are new."
        )
    elif generation and (warning := unknown_keys_warning(generation.report.get(PAIR_COUNTS) or {})):
        verdict.remarks.append(warning)
    return verdict


def _sample_size(lesson: Lesson) -> int:
    """A table with labels gets a larger sample: a twentieth of its rows, and more if few of them have a label."""
    if not lesson.labelled:
        return _SAMPLE_ROWS
    return min(_MOST_SAMPLE_ROWS, max(_SAMPLE_ROWS * lesson.rows // lesson.labelled, lesson.rows // 20))


def _number(index: Stored) -> int:
    return index.current.number if index.current else 0


def _of_untrained(verdict: Verdict) -> Verdict:
    given = [own for own in verdict.index.generations if own.model and not own.recipe]
    if given:
        verdict.reasons = [Reason(NEW_MODEL, "the build that was to store the first model has not finished")]
    elif any(seen.index.current for seen in verdict.glances):
        models = [seen.index.current for seen in verdict.glances if seen.index.current]
        remedy = NEW_MODEL if any(own.model and not own.recipe for own in models) else TRAIN
        verdict.reasons = [Reason(remedy, "the coordinator is untrained, so searches scan the shards' tables")]
    elif verdict.rows >= ENOUGH_TO_TRAIN:
        verdict.reasons = [Reason(TRAIN, _UNTRAINED)]
    elif verdict.rows:
        verdict.remarks = [f"Rebuild, or leave that to maintain from {ENOUGH_TO_TRAIN} rows on: {_UNTRAINED}."]
    return verdict


def _lost_parts(generation: Generation, seen: Glance) -> list[Reason]:
    """The reasons to rebuild that have nothing to do with the table's rows."""
    shard = seen.shard
    if _number(seen.index) != generation.number:
        # This comes about when one of the servers is restored.
        return [Reason(REGROUP, f"shard {shard} does not have the coordinator's generation, so searches fail")]
    if seen.found.health.fault == "model":
        return [Reason(TRAIN if generation.recipe else REGROUP, LOST_MODEL, shard)]
    if seen.found.lags_behind_pgvector:
        return [Reason(REGROUP, "pgvector has been installed or dropped since the last build", shard)]
    if seen.site.source.described.secured and generation.centres_can_be_codes:
        return [Reason(REGROUP, "the cells were not made for row-level security, and tell of hidden rows", shard)]
    return []


def _judge_model(
    verdict: Verdict, generation: Generation, lesson: Lesson, table: Table, thorough: bool
) -> Operation[Table]:
    """Adds the reasons for a new model. Returns `table`, with a better sample of its labels if that was needed."""
    glances = verdict.glances
    reasons = _reasons_of_labels(generation, lesson, table)
    is_thin = len(table.sample) < _LEAST_LABELLED and any(seen.share < 1 for seen in glances)
    if is_thin and glances[0].site.source.labels:
        last = _Recount(**generation.report.get("recount", {"writes": lesson.writes}))
        writes, suspected = sum(seen.writes for seen in glances), bool(reasons)
        may_matter = abs(writes - last.writes) >= max(_RECOUNT_WRITES, _RECOUNT_SHARE * lesson.labelled)
        now = yield from value(sql("upkeep.now"))
        rests = table.rows >= _RESTING_TABLE and abs(now - last.time) < table.rows / _ROWS_A_SECOND_OF_REST
        if thorough or (not rests and (may_matter or (suspected and not last.suspected))):
            table = replace(table, sample=(yield from lessons.census([seen.site for seen in glances])))
            reasons = _reasons_of_labels(generation, lesson, table)
            verdict.recount = _Recount(writes, suspected, reasons, now)._asdict()
        else:
            table, reasons = replace(table, sample=[]), list(last.reasons)
    if generation.recipe and not _is_supervised(generation):
        reasons = reasons + rules.more_rows(lesson, table)
    if generation.recipe and table.pairs:
        counts = generation.report.get(PAIR_COUNTS, {})
        reasons = reasons + rules.more_pairs(lesson, table) + rules.more_paired_rows(lesson, counts, table)
    if lesson.drifted:
        reasons = [*reasons, "newer rows differ from those that the table had when it got its model"]
    verdict.reasons += [Reason(TRAIN if generation.recipe else NEW_MODEL, text) for text in reasons]
    return table


def _reasons_of_labels(generation: Generation, lesson: Lesson, table: Table) -> list[str]:
    assert generation.model
    if not _is_supervised(generation) and len(lesson.classes) > 1 and generation.model["method"] != "dvcsh":
        # This method had labels, and made no use of them.
        return []
    # Nobody knows how many labels a given model has seen.
    return rules.changed_labels(lesson, table) + (rules.more_labels(lesson, table) if generation.recipe else [])


def _is_supervised(generation: Generation) -> bool:
    return bool(generation.model and generation.model["supervised"])


def _reasons_of_cells(generation: Generation, seen: Glance, table: Table) -> list[Reason]:
    shard = seen.shard
    reasons = [Reason(REGROUP, text, shard) for text in rules.outgrown_cells(seen.found)]
    if rules.has_drifted(seen.found):
        # A training would throw away what the model has learned from a label column, or from pairs, that are gone.
        has_pairs = table.pairs.count >= ENOUGH_PAIRS if table.pairs else False
        would_forget = _is_supervised(generation) and not (seen.site.source.labels or has_pairs)
        reasons.append(Reason(TRAIN if generation.recipe and not would_forget else REGROUP, rules.DRIFTED, shard))
    return reasons
