"""Writes keys that might serve some patterns in one index. Whether they do is for the judge.

The sort keys of a partition form a tree. Entities share a branch for as long as one pattern asks
them all for the next field; then each goes on under its own name.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from math import isqrt
from string import ascii_letters, digits
from typing import Literal, NamedTuple

from singletable.codec.slot import CASES, Slot
from singletable.codec.template import Template, as_literal
from singletable.compiler.design import IndexDesign, KeyDesign
from singletable.compiler.hot_keys import SHARDS, is_an_id, many_valued
from singletable.compiler.keys import optional_fields
from singletable.compiler.names import key_prefix
from singletable.designer.search import connected
from singletable.designer.workload import Query, Workload

Sources = dict[str, tuple[str, str]]  # by entity: the partition and sort key
RANKS = sorted(digits[1:] + ascii_letters)
NAMELESS = ("id", "code", "key", "name", "number", "slug", "uuid")  # each says little as a prefix
MOST_PREFIXES = 4
OPTIONAL = ":optional}"
TOP = "~"  # sorts above every name


def shard_format(count: int) -> str:
    """What ends a partition key that has a shard."""
    return f":shard{count}}}"


class Style(NamedTuple):
    """How a collection keeps others out of its range of sort keys."""

    order: Literal["as named", "grouped", "ranked", "reversed"]
    beside: str | None = None  # the entity whose declared prefix a new one follows
    lead: str = ""


class _NoWay(Exception):
    pass


class Layouts:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._slot = cache(workload.slot)

    def candidates(
        self,
        index: IndexDesign,
        names: Sequence[str],
        queries: Sequence[Query],
        declared: Mapping[str, KeyDesign],
        *,
        plainest_first: bool,
    ) -> Iterator[Sources]:
        """For those of the entities that have no `declared` key. `queries` are plain ones."""
        anchors = {name: declared[name] for name in names if name in declared}
        if len(anchors) == len(names):
            yield {}
            return
        styles = [Style("as named"), Style("grouped"), Style("ranked")]
        if any(query.head for query in queries):
            styles.append(Style("reversed"))
        try:
            if anchors:
                (template,) = next(iter(anchors.values())).partition
                fields, partitions = template.used_fields, [template.source]
                styles += [Style("as named", beside=name) for name in anchors]
                styles += [Style("ranked", lead=lead) for lead in ("0#", TOP)]
            else:
                fields, partitions = self._partitions(index, names, queries)
                styles = styles if plainest_first else styles[2:]
            for style, partition in product(styles, partitions):
                tree = _Tree(self, index, queries, anchors, style)
                sorts = tree.sort_keys(names, queries, fields, "", 0) if index.sort else {}
                yield {
                    name: (partition, sorts.get(name, "")) for name in names if name not in anchors
                }
        except _NoWay:
            return

    def _partitions(
        self, index: IndexDesign, names: Sequence[str], queries: Sequence[Query]
    ) -> tuple[tuple[str, ...], list[str]]:
        """It takes every field that all the patterns give, which spreads the load most."""
        workload = self._workload
        ids = min((workload.ids[name] for name in names), key=len)
        asked = min((query.pattern.by for query in queries), key=len, default=())
        given = dict.fromkeys((*asked, *ids) if index.name else (*ids, *asked))
        fields = [name for name in given if all(name in query.pattern.by for query in queries)]
        fields = fields if index.sort else list(ids)
        # A field that every pattern gives one value spreads nothing.
        varied = [f for f in fields if not (queries and all(f in each.when for each in queries))]
        shard = []
        if index.sort and workload.crowds(names, varied):
            if field := self._shard_field(index, names, queries, fields):
                shard = self._shard_slots(index, names, queries, fields, field)
                fields = [name for name in fields if name != field]
            elif not self._is_bound_to_crowd(names, queries, fields):
                raise _NoWay
        return tuple(fields), [
            "#".join(each + shard) for each in self._prefixed(index, names, queries, fields)
        ]

    def _shard_slot(self, index: IndexDesign, names: Sequence[str], field: str, count: int) -> str:
        """In the case of any member, so that its spellings of one value share a shard."""
        slots = [self._slot(name, field, index.name is None) for name in names]
        slot = max(slots, key=lambda each: any(f":{case}" in each for case in CASES))
        return slot.removesuffix("}") + shard_format(count)

    def _prefixed(
        self,
        index: IndexDesign,
        names: Sequence[str],
        queries: Sequence[Query],
        fields: Sequence[str],
    ) -> list[list[str]]:
        """The parts of a partition key of these fields, under ever longer prefixes."""
        parts = [
            f"{self.word(names, fields[: at + 1])}#{self.slot(index, names, f)}"
            for at, f in enumerate(fields)
        ]
        collections = (key_prefix(query.name) for query in queries if len(query.members) > 1)
        own = next(collections, self.name(names[0]))
        if len(names) == 1 and not parts and index.name:
            own = key_prefix(queries[0].name)
        leads = [[own, *["BY"] * more] for more in range(MOST_PREFIXES)]
        prefixed = [lead + parts for lead in leads]
        return [parts, *prefixed] if parts else prefixed

    def _shard_slots(
        self,
        index: IndexDesign,
        names: Sequence[str],
        queries: Sequence[Query],
        fields: Sequence[str],
        field: str,
    ) -> list[str]:
        """The slot of `field`, or two that share the shards between it and a second field."""
        both = [field, *self._second_shard_field(index, names, queries, fields, field)]
        count = isqrt(SHARDS) if both[1:] else SHARDS
        return [self._shard_slot(index, names, each, count) for each in both]

    def _shard_field(
        self,
        index: IndexDesign,
        names: Sequence[str],
        queries: Sequence[Query],
        fixed: Sequence[str],
    ) -> str | None:
        """One that all the entities have, of their ids if they share one.

        A pattern that gives it reads a single shard, and so fans out for no other's sake.
        """
        workload = self._workload
        first, *others = (self._shard_fields(index, name, queries, fixed) for name in names)
        common = [field for field in first if all(field in each for each in others)]
        of_ids = [field for field in common if all(field in workload.ids[name] for name in names)]
        narrow = [each.pattern.by for each in queries if not workload.fans_out_anyway(each)]
        return max(
            of_ids or common,
            key=lambda field: (sum(field in by for by in narrow), field not in fixed),
            default=None,
        )

    def _second_shard_field(
        self,
        index: IndexDesign,
        names: Sequence[str],
        queries: Sequence[Query],
        fixed: Sequence[str],
        first: str,
    ) -> list[str]:
        """Another of the id, where nothing tells which has many values: `sku` or `locale`."""
        workload, (name, *others) = self._workload, names
        ids = workload.ids[name]
        is_given = any(first in query.pattern.by for query in queries)
        is_sure = is_an_id(workload.entities[name], first)
        if others or workload.has_traffic or is_given or is_sure or first not in ids:
            return []
        usable = self._shard_fields(index, name, queries, fixed)
        return [field for field in usable if field in ids and field not in (first, *fixed)][:1]

    def _shard_fields(
        self, index: IndexDesign, name: str, queries: Sequence[Query], fixed: Sequence[str]
    ) -> list[str]:
        """Those that spread one entity's items, the best first."""
        workload = self._workload
        entity, ids = workload.entities[name], workload.ids[name]
        fields = [
            *dict.fromkeys((*reversed(ids), *(sorted(entity.codec.fields) if index.name else ())))
        ]
        asked = {f for f in fields if all(f in n.fields for n in queries if name in n.members)}
        unfit = {*optional_fields(entity.codec, fields), *entity.kept_fields} - asked
        unfit |= {f for f in fields if entity.codec.fields[f].shape.present.is_packed}
        # Many items may have a field's default.
        unfit |= {f for f in fields if not entity.codec.fields[f].required} - {*ids, *asked}
        unfit |= {f for f in fields if workload.is_hot(name, {*fixed, f})}
        return many_valued(entity, [field for field in fields if field not in unfit])

    def _is_bound_to_crowd(
        self, names: Sequence[str], queries: Sequence[Query], fields: Collection[str]
    ) -> bool:
        """Whether each partition has one item of an entity, or no other key would do better."""
        workload = self._workload
        anywhere = workload.design.primary._replace(name="any")
        return all(set(workload.ids[name]) <= set(fields) for name in names) or all(
            workload.fans_out_anyway(query)
            and not self._shard_field(
                workload.design.primary if query.pattern.consistent else anywhere,
                query.members,
                [query],
                (),
            )
            for query in queries
        )

    def slot(self, index: IndexDesign, names: Sequence[str], field: str) -> str:
        """The one that these entities share."""
        first, *others = {self._slot(name, field, index.name is None) for name in names}
        if others:
            raise _NoWay
        return first

    def is_optional(self, names: Sequence[str], field: str) -> bool:
        return any(optional_fields(self._workload.entities[name].codec, [field]) for name in names)

    def name(self, entity: str) -> str:
        return as_literal(key_prefix(self._workload.entities[entity].label).lstrip("_"))

    def word(self, names: Sequence[str], fields: Sequence[str]) -> str:
        """The prefix for the last of a key's fields: ORDER for `order_id`, or for Order's `id`."""
        last = fields[-1]
        owners = [name for name, ids in self._workload.ids.items() if set(ids) == set(fields)]
        owners = [name for name in owners if name in names] or owners
        owner = owners[0] if last in NAMELESS and len(owners) == 1 else None
        return self.name(owner) if owner else key_prefix(last.removesuffix("_id").replace(".", "_"))

    def rest_of_id(self, entity: str, index: IndexDesign, used: Collection[str]) -> list[str]:
        ids, design = self._workload.ids[entity], self._workload.design
        rest = [name for name in ids if name not in used]
        # In an inverted index, a constant sort key would be a single partition.
        is_inverted = not index.name and any(i.partition == index.sort for i in design.all_indexes)
        return list(ids[-1:]) if is_inverted and not rest else rest


class _Tree:
    def __init__(
        self,
        layouts: Layouts,
        index: IndexDesign,
        queries: Sequence[Query],
        anchors: Mapping[str, KeyDesign],
        style: Style,
    ) -> None:
        self._layouts, self._index, self._queries, self._style = layouts, index, queries, style
        self._anchors = {name: _segments(key.sort[0]) for name, key in anchors.items() if key.sort}

    def sort_keys(
        self,
        names: Sequence[str],
        queries: Sequence[Query],
        used: Sequence[str],
        start: str,
        depth: int,
    ) -> dict[str, str]:
        """For entities whose keys all begin with `start`, which holds `depth` fields."""
        layouts, keys = self._layouts, {}
        deeper = [query for query in queries if not set(query.fields) <= set(used)]
        branches = connected(names, (query.members for query in deeper))
        ending = [query for query in queries if query not in deeper]
        for branch, lead in zip(branches, self._leads(branches, ending, depth), strict=True):
            own = [query for query in deeper if query.members[0] in branch]
            anchors = [self._anchors[name] for name in branch if name in self._anchors]
            opening = start + ("#" if start else "") + lead
            opening += TOP if any(query.head in branch for query in ending) else ""
            if len(anchors) == len(branch):
                continue
            if len(branch) == 1:
                keys[branch[0]] = self._leaf(branch[0], own, used, opening)
                continue
            if anchors:
                if depth >= len(anchors[0]) or not anchors[0][depth][1]:
                    raise _NoWay
                literal, slot = anchors[0][depth]
                assert slot is not None
                field, text = slot.field, f"{start}{literal}{slot}"
            else:
                field = _next_field(own, used)
                is_plain = self._style.order == "as named" and field != own[0].pattern.range
                word = layouts.word(branch, [*used, field]) if is_plain else key_prefix(own[0].name)
                text = f"{opening}{word}#{self._slot(branch, field, start)}"
            keys |= self.sort_keys(branch, own, [*used, field], text, depth + 1)
        return keys

    def _leaf(self, name: str, queries: Sequence[Query], used: Sequence[str], opening: str) -> str:
        """The sort key of an entity that goes on alone: what its patterns ask, then its id."""
        fields = list(used)
        while waiting := [query for query in queries if not set(query.fields) <= set(fields)]:
            fields.append(_next_field(waiting, fields))
        text = opening + self._layouts.name(name)
        for field in fields[len(used) :] + self._layouts.rest_of_id(name, self._index, fields):
            text += f"#{self._slot([name], field, text)}"
        return text

    def _slot(self, names: Sequence[str], field: str, start: str) -> str:
        """An item without the field stays in the index, if a pattern that lacks it reads there."""
        slot = self._layouts.slot(self._index, names, field)
        own = [n for n in self._queries if not (n.head or set(n.members).isdisjoint(names))]
        is_optional = self._layouts.is_optional(names, field)
        if OPTIONAL not in start and not (is_optional and any(field not in n.fields for n in own)):
            return slot
        if is_optional and any(field == query.pattern.range for query in own):
            raise _NoWay  # its range would begin with the items that have no value
        return slot.removesuffix("}") + OPTIONAL

    def _leads(
        self, branches: Sequence[Sequence[str]], queries: Sequence[Query], depth: int
    ) -> list[str]:
        """What goes before each branch's name, so that each collection's branches are in a row."""
        style, everything = self._style, range(len(branches))
        if any(name in self._anchors for branch in branches for name in branch):
            beside = style.beside if any(style.beside in each for each in branches) else None
            literal = self._anchors[beside][depth:][:1] if beside else []
            if literal or style.lead:
                return [f"{literal[0][0].strip('#')}." if literal else style.lead] * len(branches)
        sets = _collections(branches, queries)
        if style.order in ("ranked", "reversed") and sets:
            ranks = in_a_row(len(branches), [*sets])
            if style.order == "reversed":
                ranks = [max(ranks) - rank for rank in ranks]
            return [f"{RANKS[rank % len(RANKS)]}#" for rank in ranks]
        named = sets.items() if style.order == "grouped" else ()
        return ["".join(f"{name}#" for held, name in named if at in held) for at in everything]


def _collections(
    branches: Sequence[Sequence[str]], queries: Sequence[Query]
) -> dict[frozenset[int], str]:
    """Each set of some of the branches that a pattern reads together, with a name for it."""
    sets: dict[frozenset[int], str] = {}
    for query in sorted(queries, key=lambda query: -len(query.members)):
        held = frozenset(at for at, each in enumerate(branches) if set(query.members) & set(each))
        if 1 < len(held) < len(branches):
            sets.setdefault(held, key_prefix(query.name))
    return sets


def _next_field(queries: Sequence[Query], used: Sequence[str]) -> str:
    """One that each pattern can be asked for next."""
    wanted = [[f for f in n.pattern.by if f not in used] or [n.fields[-1]] for n in queries]
    for field in wanted[0]:
        if all(field in each for each in wanted):
            return field
    raise _NoWay


def _segments(template: Template) -> list[tuple[str, Slot | None]]:
    """Each field of a declared key, with the text before it; then any text that ends it."""
    segments: list[tuple[str, Slot | None]] = []
    literal = ""
    for part in template.parts:
        if isinstance(part, str):
            literal = as_literal(part)
        else:
            segments.append((literal, part))
            literal = ""
    return segments + ([(literal, None)] if literal else [])


def in_a_row(count: int, sets: Sequence[frozenset[int]]) -> list[int]:
    """A rank for each of `count` things, such that each set's are consecutive if they can be.

    That is the consecutive-ones problem.
    """
    families, waiting = [], list(sets)
    while waiting:
        family = [waiting.pop(0)]
        for one in family:
            crossing = [each for each in waiting if each & one and each - one and one - each]
            waiting = [each for each in waiting if each not in crossing]
            family += crossing
        families.append(family)
    # Two families are apart, or one lies within a block of the other.
    families.sort(key=lambda family: (-len(frozenset().union(*family)), len(family)))
    places: list[list[tuple[int, int]]] = [[] for _ in range(count)]
    for number, family in enumerate(families):
        for position, block in enumerate(_blocks(family)):
            for thing in block:
                places[thing].append((number, position))
    order = sorted({tuple(each) for each in places})
    return [order.index(tuple(each)) for each in places]


def _blocks(family: Sequence[frozenset[int]]) -> list[frozenset[int]]:
    """Sets that each cross an earlier one can be in a row in only one way, and its reverse."""
    blocks = [family[0]]
    for each in family[1:]:
        if new := each.difference(*blocks):
            is_last = blocks[-1] <= each or not any(block & each for block in blocks[:-1])
            blocks = [*(blocks if is_last else blocks[::-1]), new]
        first, *_, last = [at for at, block in enumerate(blocks) if block & each] * 2
        blocks[last : last + 1] = blocks[last] & each, blocks[last] - each
        blocks[first : first + 1] = blocks[first] - each, blocks[first] & each
        blocks = [block for block in blocks if block]
    return blocks
