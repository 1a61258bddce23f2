"""Changes to relations, and to their totals and copies."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from singletable.admin.diff.changes import DesignChange, Halt, Limit
from singletable.compiler.design import children_pattern
from singletable.compiler.findings import listed
from singletable.formats.lock.format import Lock, LockedEntity, LockedRelation

RECOUNTS = "It holds once old code has gone, and migrate has counted."


class _Side(NamedTuple):
    """A relation in one revision, by stored names, so that a field renamed in code is the same."""

    relation: LockedRelation
    child: LockedEntity
    parent: LockedEntity

    @property
    def link(self) -> object:
        return self._stored(self.relation.via)

    @property
    def kept(self) -> dict[tuple[str, str], tuple[str, object]]:
        """By its kind and attribute, each total's and copy's name, and what it is made from."""
        child, parent, found = self.child, self.parent, dict[tuple[str, str], Any]()
        for name, total in self.relation.totals.items():
            when = {child.attribute(field): values for field, values in total.when.items()}
            source = total.summed and child.attribute(total.summed), when
            found["total", parent.attribute(name)] = f"{parent.model}.{name}", source
        for name, copied in self.relation.copies.items():
            found["copy", child.attribute(name)] = f"{child.model}.{name}", parent.attribute(copied)
        return found

    def _stored(self, pairs: Mapping[str, str]) -> dict[str, str]:
        return {self.child.attribute(a): self.parent.attribute(b) for a, b in pairs.items()}


def relation_changes(old: Lock, new: Lock, former: Mapping[str, str]) -> Iterator[DesignChange]:
    """`former` holds the old name of each entity that has one."""
    for child, entity in new.entities.items():
        before, after = _sides(old, former.get(child)), _sides(new, child)
        for name in sorted({*before, *after}):
            subject = f'the relation "{name}" of {entity.model}'
            for change in _changes(before.get(name), after.get(name), subject, former, child):
                yield change._replace(entity=child)


def pattern_halts(lock: Lock, name: str) -> list[Halt]:
    """While a pattern misses items: its calls, and the jobs of a relation that lists by it."""
    entity = lock.entities[child := lock.patterns[name].entities[0]]
    listing = (each for n, each in entity.relations.items() if children_pattern(child, n) == name)
    jobs = (_halt_of_jobs(each, lock.entities[each.parent]) for each in listing)
    return [Halt("pattern", entity.model, name), *jobs]


def _halt_of_jobs(relation: LockedRelation, parent: LockedEntity) -> Halt:
    return Halt("writes" if relation.copies else "deletes", parent.model)


def _sides(lock: Lock, child: str | None) -> dict[str, _Side]:
    entity = lock.entities.get(child or "")
    relations = entity.relations.items() if entity else ()
    return {n: _Side(r, entity, lock.entities[r.parent]) for n, r in relations if entity}


def _changes(
    before: _Side | None, after: _Side | None, subject: str, former: Mapping[str, str], child: str
) -> Iterator[DesignChange]:
    was_counted, is_counted = (bool(each and each.relation.enforced) for each in (before, after))
    if after and is_counted and not was_counted:
        yield _added(after, subject, is_enforced_now=before is not None, former=former, child=child)
    elif before and was_counted and not is_counted:
        summary = f"{subject} is {'no longer enforced' if after else 'removed'}"
        advice = "Old code would wait for children that new code has deleted without counting."
        halt = _halt_of_jobs(before.relation, before.parent)._replace(until="deploy")
        change = DesignChange("backfill", "relation-removed", summary, advice, timing="after")
        yield change._replace(halts=(halt,))
    elif before and after and was_counted:
        yield from _of_counted(before, after, subject, former)
    elif (before and before.relation) != (after and after.relation):
        what = "changed" if before and after else "new" if after else "removed"
        yield DesignChange("safe", "relation", f"{subject} is {what}")


def _added(
    after: _Side, subject: str, *, is_enforced_now: bool, former: Mapping[str, str], child: str
) -> DesignChange:
    summary = f"{subject} is {'now enforced' if is_enforced_now else 'new'}"
    if child not in former and after.relation.parent not in former:
        return DesignChange("safe", "relation-added", summary, "No stored item is in it.")
    parent = after.parent.model
    copied = listed(after.relation.copies.values()) if after.relation.copies else ""
    held = f"{subject}, and delete or move no {parent}" + (copied and f", nor change its {copied}")
    limit = Limit("uncounted", parent, "relation", held)
    advice = f"{RECOUNTS} Its plan lists any orphans."
    change = DesignChange("backfill", "relation-added", summary, advice, timing="before")
    return change._replace(limits=(limit,))


def _of_counted(
    before: _Side, after: _Side, subject: str, former: Mapping[str, str]
) -> Iterator[DesignChange]:
    if former.get(after.relation.parent) != before.relation.parent or before.link != after.link:
        advice = "Old and new code would count different children. To avoid the pause, rename it."
        halts = tuple(Halt("writes", each.model) for each in (after.child, after.parent))
        summary = f"{subject} has another parent, or other fields"
        yield DesignChange(
            "backfill", "relation-changed", summary, advice, None, "before", halts=halts
        )
        return
    if before.relation.on_delete != after.relation.on_delete:
        summary = f'{subject} has on_delete="{after.relation.on_delete}"'
        yield DesignChange("safe", "relation", summary)
    old, new = before.kept, after.kept
    for (kind, attribute), (name, source) in new.items():
        if old.get((kind, attribute), ("", None))[1] != source:
            what = "changed" if (kind, attribute) in old else "added"
            summary = f"{name} is a {'new' if what == 'added' else 'different'} {kind} of {subject}"
            limit = Limit("uncounted", name.partition(".")[0], "", name)
            change = DesignChange("backfill", f"{kind}-{what}", summary, RECOUNTS, timing="before")
            yield change._replace(limits=(limit,))
    for (kind, _), (name, _) in (each for each in old.items() if each[0] not in new):
        summary, advice = f"{name} is no longer a {kind}", "Old code cannot count on it."
        change = DesignChange("safe", f"{kind}-removed", summary, advice)
        field = after.parent.fields.get(name.partition(".")[2]) if kind == "total" else None
        if field and field.rules:
            advice = "A count may have left it past a bound, which every read now tests.\n"
            advice += "Before the deploy, mend those that migrate's plan lists, or drop the bound."
            change = change._replace(kind="backfill", advice=advice, timing="after")
        yield change
