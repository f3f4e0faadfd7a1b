"""Does what `status` would advise, as far as that takes no decision of the user's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...errors import InputError, RebuildRejected
from ..build import rebuilding
from ..build.assembly import BuildOptions
from ..catalog import stored
from ..catalog.generation import Generation
from ..client.nodes import Node, on_each
from ..client.steps import ConnectionState, Operation, require_own_transactions, value
from ..shards import coordinator
from ..store import damage, health, lessons
from ..store.coder import Coder
from ..store.damage import DAMAGE_STATES, explained
from ..store.generations import ReplacedError, discard
from ..store.lessons import Lesson
from ..store.locks import BuildRunningError, building_alone, require_writable
from . import syncing, verify
from .advice import advice_for, reasons_to_sync
from .glance import Glance, glance
from .judgement import REGROUP, TRAIN, Setback, Verdict, judge
from .summary import of_shard

# Behind a pooler nothing tells a running build from a killed one, so it counts as running for this long.
_LONGEST_BUILD_SECONDS = 6 * 3600

Coders = dict[int, dict[int, Coder]]


class Action(NamedTuple):
    """`kind` is sync, repair, discard, train or regroup, or rejected for a new model that did not go live."""

    kind: str
    reason: str


@dataclass
class Maintenance:
    """What was done to an index, and the advice that is left. Only `db.maintain` sets `error`."""

    index: str
    actions: list[Action] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    error: Exception | None = None

    def __bool__(self) -> bool:
        return bool(self.actions or self.error)


def maintain_all(here: Node) -> Operation[list[Maintenance]]:
    """Each index that this role owns. One's failure does not stop the others."""
    yield from require_own_transactions("Maintaining")
    results = [Maintenance(name) for name in (yield from stored.owned_indexes())]
    for result in results:
        try:
            yield from explained(result.index, _maintain(result, here, defaultdict(dict)))
        except Exception as error:
            result.error = error
    return results


def maintain(name: str, here: Node, coders: Coders) -> Operation[Maintenance]:
    """`coders` keeps the models between calls, as for a sync."""
    yield from require_own_transactions("Maintaining")
    result = Maintenance(name)
    yield from explained(name, _maintain(result, here, coders))
    return result


def _maintain(result: Maintenance, here: Node, coders: Coders) -> Operation[None]:
    name = result.index
    yield from require_writable("maintain")
    yield from damage.require_rights(name)
    verdict = yield from _judge(name)
    # A sync that mends a fault lets the next look see more.
    for step in (_sync, _repair):
        done = yield from on_each((seen.site.node, step(seen, coders)) for seen in verdict.glances)
        if any(done):
            result.actions += [action for action in done if action]
            verdict = yield from _judge(name)
    if verdict.index.definition.coordinates:
        yield from syncing.discard_old(verdict.index)
    verdict = yield from _with_lesson(verdict)
    altered = yield from _altered_objects(verdict)
    # A rebuild mends no such damage, but for the functions that went with pgvector.
    is_damaged = any(altered) and not any(seen.found.lags_behind_pgvector for seen in verdict.glances)
    if _may_build(verdict) and not is_damaged and (_next_remedy(verdict) or _unfinished(verdict)):
        try:
            verdict = yield from building_alone(name, _build(result, here), tries=1)
        except (BuildRunningError, ReplacedError):
            result.advice = ["Another session is building the index."]
            return
        altered = yield from _altered_objects(verdict)
    if verdict.recount and verdict.index.current:
        yield from lessons.note(verdict.index.definition, verdict.index.current, recount=verdict.recount)
    if verdict.pairs.note and verdict.index.current:
        yield from lessons.note(verdict.index.definition, verdict.index.current, pair_look=verdict.pairs.note)
    others = yield from damage.of_coordinator(verdict.index.definition)
    for seen, damages in zip(verdict.glances, altered, strict=True):
        lines = damages + advice_for(seen.index, seen.site.source, seen.found)
        others += of_shard(lines, seen.shard, bool(verdict.index.current)) if seen.shard else lines
    result.advice = verdict.advice(others)


def _altered_objects(verdict: Verdict) -> Operation[list[list[str]]]:
    """The advice for each glance."""
    sites = [seen.site for seen in verdict.glances]
    return on_each((site.node, damage.altered_objects(site.definition, site.source)) for site in sites)


def _with_lesson(verdict: Verdict) -> Operation[Verdict]:
    """Record the labels if no build has, so that later changes show."""
    definition, generation = verdict.index.definition, verdict.index.current
    labelled = sum(row.weight for seen in verdict.glances for row in seen.labelled)
    if not (generation and _may_build(verdict) and lessons.is_missing(definition, generation, labelled)):
        return verdict
    yield from lessons.catch_up(definition, generation, [seen.site for seen in verdict.glances])
    return (yield from _judge(definition.name))


def _judge(name: str) -> Operation[Verdict]:
    index = yield from stored.read(name, to_maintain=True)
    return (yield from judge(index, (yield from coordinator.shards_of(index))))


def _is_workable(seen: Glance) -> bool:
    """False if the user has to put something right first."""
    return seen.sees_rows and seen.found.health.fault not in (*health.OF_THE_TABLE, "triggers")


def _sync(seen: Glance, coders: Coders) -> Operation[Action | None]:
    reasons = reasons_to_sync(seen.index, seen.found)
    fault, is_intact, is_mirror = seen.found.health
    if seen.index.current and not (is_intact or fault or is_mirror):
        reasons.append("the table was restored or rewritten, so searches check each hit")
    if not reasons or not _is_workable(seen) or fault == "model" or (is_mirror and seen.found.codes_view_fits):
        return None
    yield from syncing.sync(seen.site.definition.name, coders[seen.site.definition.shard or 0])
    return _action("sync", seen, reasons)


def _repair(seen: Glance, _: Coders) -> Operation[Action | None]:
    generation = seen.index.current
    if not generation or not _is_workable(seen) or seen.found.health.fault or seen.found.health.mirror:
        return None
    was_switched = seen.trigger_switches not in (None, generation.report.get("trigger_switches"))
    is_mismatched = seen.mismatched and not generation.report.get("mismatch_stays")
    if not (is_mismatched or was_switched or generation.report.get("mismatched")):
        return None
    found = yield from verify.verify(seen.site.definition.name, repair=True)
    if is_mismatched and found.ok and (yield from glance(seen.site.node, seen.site.definition.name, 0, [])).mismatched:
        # SQL takes a row for usable that Python refuses. The next call is not to verify again for that.
        yield from lessons.note(seen.site.definition, generation, mismatch_stays=True)
    counts = f"of the codes, {found.missing:,} missing, {found.stale:,} stale and {found.orphaned:,} without a row"
    return None if found.ok else _action("repair", seen, [counts])


def _action(kind: str, seen: Glance, reasons: Sequence[str]) -> Action:
    return Action(kind, (f"on shard {seen.shard}, " if seen.shard else "") + "; ".join(reasons))


def _may_build(verdict: Verdict) -> bool:
    """A shard's builds are its coordinator's."""
    return not verdict.index.definition.shard and all(
        _is_workable(seen) and not seen.found.health.mirror for seen in verdict.glances
    )


def _next_remedy(verdict: Verdict) -> str | None:
    """A training regroups the cells as well."""
    return next((remedy for remedy in (TRAIN, REGROUP) if verdict.calling_for(remedy)), None)


def _unfinished(verdict: Verdict) -> list[tuple[Node, Generation]]:
    """The generations of a rebuild that is running or was killed. A first build's are cleared by the next."""
    places = [(seen.site.node, seen.index) for seen in verdict.glances]
    if verdict.index.definition.coordinates:
        places.insert(0, (Node(), verdict.index))
    return [(node, own) for node, index in places if index.current for own in index.in_state("filling", "ready")]


def _build(result: Maintenance, here: Node) -> Operation[Verdict]:
    """This runs under the lock of builds. Whoever held that before may have done the work, so it judges again."""
    name = result.index
    verdict = yield from _judge(name)
    yield from _require_no_build(verdict)
    if unfinished := _unfinished(verdict):
        for node, generation in unfinished:
            yield from node.run(discard(name, generation))
        result.actions.append(Action("discard", "a rebuild was interrupted, and its queue kept growing"))
        verdict = yield from _judge(name)
    for remedy in (TRAIN, REGROUP):
        if _may_build(verdict) and _next_remedy(verdict) == remedy:
            verdict = yield from _rebuild(result, here, verdict, remedy)
    return verdict


def _require_no_build(verdict: Verdict) -> Operation[None]:
    """Behind a pooler a later build would take the place of an earlier one, and two workers might never finish."""
    if not (yield ConnectionState).direct:
        definition = verdict.index.definition
        now = yield from value(definition.sql("upkeep.now"))
        for generation in verdict.index.in_state("filling", "ready"):
            if now - generation.report.get("started", now) < _LONGEST_BUILD_SECONDS:
                raise BuildRunningError(definition.name)


def _rebuild(result: Maintenance, here: Node, before: Verdict, remedy: str) -> Operation[Verdict]:
    """Apply `remedy`. If that fails for good or leaves a reason for it, remember so, lest the next call do the same."""
    name, reasons = result.index, "; ".join(map(str, before.calling_for(remedy)))
    lesson = Lesson()
    if before.index.current:
        lesson = yield from lessons.take([seen.site for seen in before.glances], before.rows)

    def remember(verdict: Verdict, why: str) -> Operation[Verdict]:
        drift = before.drift if verdict is before else None
        gists = sorted({reason.gist for reason in verdict.calling_for(remedy)})
        return _remember(verdict, remedy, Setback(why, gists, lesson, drift))

    try:
        yield from rebuilding.rebuild(name, BuildOptions(here), keep_model=remedy == REGROUP, gives_way=True)
    except RebuildRejected as rejection:
        result.actions.append(Action("rejected", f"{reasons}. {str(rejection).rstrip('.')}"))
        return (yield from remember(before, str(rejection)))
    except InputError as error:
        # A column that was renamed meanwhile, or damage, says nothing about the next try.
        if not (error.sqlstate or "").startswith(DAMAGE_STATES):
            yield from remember(before, f"The last rebuild failed: {error}")
        raise
    result.actions.append(Action(remedy, reasons))
    after = yield from _judge(name)
    if remedy == REGROUP and (setback := before.setbacks.get(TRAIN)):
        after = yield from _remember(after, TRAIN, setback._replace(drift=None))
    if after.calling_for(remedy):
        after = yield from remember(after, "The last rebuild did not change that.")
    return after


def _remember(verdict: Verdict, remedy: str, setback: Setback) -> Operation[Verdict]:
    index = verdict.index
    if earlier := verdict.setbacks.get(remedy):
        setback = setback._replace(gists=sorted({*earlier.gists, *setback.gists}))
    if index.current:
        setbacks = {own: kept.to_json() for own, kept in {**verdict.setbacks, remedy: setback}.items()}
        yield from lessons.note(index.definition, index.current, setbacks=setbacks)
    return (yield from _judge(index.definition.name))
