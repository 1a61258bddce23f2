"""Sorts sample items into entities, by a type attribute, facet or shape of key, and names them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from singletable.admin.importer import segments
from singletable.admin.importer.libraries import Library
from singletable.admin.importer.names import abbreviates, class_name, field_name, is_generic, words
from singletable.codec.wire import Item
from singletable.compiler.names import CLASS_SUFFIXES, CLIENT_MEMBERS, singular, unused
from singletable.formats.draft import IMPORTED, Facet, Sample, TableOutline

# A sort key of one of these marks the item that its partition is about.
_HEADS = {"meta", "metadata", "info", "detail", "details", "root", "main", "a"}
_SELF_EXPLAINING = {"id", "email", "name", "date", "time", "status", "state", "type", "year", "sku"}


MOST_SHAPES = 100
# For each key attribute: its separator, then each segment's word or None for a value.
KeyShape = tuple[tuple[str | None, ...], ...]
_TYPE_WORDS = {"type", "kind", "entity", "typename", "class", "cls", "discriminator", "et"}
# These leave a type word about the item itself, whereas accountType is about something in it.
_ITEM_WORDS = {"item", "record", "row", "object", "obj", "model", "doc", "document", "node"}


@dataclass(eq=False)
class SampleGroup:
    """The samples of one entity."""

    items: list[Item]
    facet: Facet | None = None
    type_name: str | None = None
    title: str = ""  # what its class is named after, where its type alone is not enough
    shapes: set[KeyShape] = field(default_factory=set)
    declared: list[str] = field(default_factory=list)  # attributes that no sample shows
    invented: str = ""  # a key label that was made up to keep a facet without samples apart
    sampled: bool = True  # else its one item is made up from the facet's aliases
    narrow: int = 0  # how many key attributes, from the last, need more than labels to stand out
    verbatim: int = 0  # 1: index keys are kept whole as fields; 2: the table's key too
    merged: bool = False
    fixed_partition: str = ""  # the word that is taken as its partition key, and not as a value
    expires: bool = True  # else its TTL attribute holds what `ttl=` would misread, and is no field

    @property
    def attributes(self) -> set[str]:
        return {name for item in self.items for name in item}

    def absorb(self, other: "SampleGroup") -> None:
        if other.sampled:
            self.items = self.items * self.sampled + other.items
            self.sampled = True
        self.shapes |= other.shapes
        self.declared += other.declared
        self.facet = self.facet or other.facet
        self.fixed_partition = ""


def group_samples(
    table: TableOutline, library: Library, *, use_type: bool
) -> tuple[str | None, list[SampleGroup]]:
    """The type attribute, if there is one, and at least one group."""
    groups = _by_shape(table, table.samples)
    type_attribute = library.type_attribute if use_type else None
    if type_attribute is None or not _can_be_type(table, type_attribute):
        type_attribute = _type_attribute(table, groups) if use_type else None
    if type_attribute:
        groups = _by_type(table, type_attribute, groups)
    if library.type_version and len(versions := _by_version(table, library, groups)) > len(groups):
        # Two entities have one type, so their keys must tell them apart.
        type_attribute, groups = None, versions
    _add_facets(table, groups, type_attribute)
    if not groups:
        groups.append(_unsampled(table, None, prefixed=False))
    if len(groups) == 1:
        groups[0].declared += [*table.attributes, *(() if table.samples else table.key_attributes)]
    return type_attribute, groups


def _bucketed(
    groups: Iterable[SampleGroup], key: Callable[[SampleGroup], Hashable]
) -> list[list[SampleGroup]]:
    buckets = defaultdict(list)
    for group in groups:
        buckets[key(group)].append(group)
    return list(buckets.values())


def _shape(
    table: TableOutline, item: Item, repeated: Container[str] = (), whole: Sequence[str] = ()
) -> KeyShape:
    """`repeated` holds the sort keys that several items have. A `whole` value is not split."""
    keys = table.key_attributes
    held = {w["S"] for name, w in item.items() if "S" in w and name not in keys}
    held -= {w.get("S") for name, w in item.items() if not _TYPE_WORDS.isdisjoint(words(name))}
    lowered = {text.lower() for text in held}

    def is_value(part: str) -> bool:
        rests = (part[len(lead) :] for lead in segments.leads(part) if not part.isupper())
        return (len(part) > 2 and part in held) or not lowered.isdisjoint(rests)

    shape = []
    for attribute in table.primary.attributes:
        text = item[attribute.name].get("S", "0")
        separator = segments.separator_of([text])
        parts = segments.split(text, separator, whole)
        labels = zip(parts, segments.labels_among(parts), strict=True)
        kept = [part if label and not is_value(part) else None for part, label in labels]
        if len(parts) == 1:
            is_open = is_generic(attribute.name) or text in repeated
            is_marker = (attribute in table.primary.sort and is_open) or text.isupper()
            kept = [(is_marker and kept[0]) or segments.stem(text) or None]
        shape.append((separator, *kept))
    return tuple(shape)


def _by_exact_shape(table: TableOutline, samples: Sequence[Sample]) -> list[SampleGroup]:
    facets = {facet.name: facet for facet in table.facets}
    exact: dict[tuple[str | None, KeyShape], SampleGroup] = {}
    sorts = Counter(s.item[name].get("S", "") for s in samples for name, _ in table.primary.sort)
    repeated = {text for text, count in sorts.items() if count > 1}
    shapes = [_shape(table, sample.item, repeated) for sample in samples]
    counts = Counter(shapes)
    for (item, facet, _), shape in zip(samples, shapes, strict=True):
        # One name among many may hold a separator, and its item is no other entity for that.
        texts = (w["S"] for n, w in item.items() if "S" in w and n not in table.key_attributes)
        odd = [text for text in texts if any(parts[0] in text for parts in shape if parts[0])]
        if odd and counts[plainer := _shape(table, item, repeated, odd)] > counts[shape]:
            shape = plainer
        group = SampleGroup([], facets.get(facet or ""), shapes={shape})
        exact.setdefault((facet, shape), group).items.append(item)
    return list(exact.values())


def _by_shape(table: TableOutline, samples: Sequence[Sample]) -> list[SampleGroup]:
    groups = _by_exact_shape(table, samples)
    keys = {attribute.name for attribute in table.primary.attributes}

    def skeleton(group: SampleGroup) -> Hashable:
        return group.facet and group.facet.name, tuple(map(len, min(group.shapes, key=repr)))

    # Many prefixes on items that are otherwise alike are values, such as countries.
    for bucket in _bucketed(groups, lambda g: (skeleton(g), frozenset(g.attributes))):
        if len(bucket) >= 4 and bucket[0].attributes - keys:
            _merge(bucket, groups)
    for bucket in _bucketed(groups, lambda g: (skeleton(g), frozenset(g.attributes), _unscoped(g))):
        _merge(bucket, groups)
    if len(groups) > MOST_SHAPES:
        for bucket in _bucketed(groups, skeleton):
            _merge(bucket, groups)
    for bucket in _bucketed(groups, lambda g: (skeleton(g), _prefixes(table, g))):
        while bucket:
            alike = [bucket[0], *(g for g in bucket[1:] if _are_alike(bucket[0], g, keys))]
            bucket = [group for group in bucket if group not in alike]
            _merge(alike, groups)
    return [part for group in groups for part in _by_partition_word(table, group)]


def partition_word(table: TableOutline, item: Item) -> str:
    """Its partition key, if that could be a fixed word with many items under it, as "hotel"."""
    text: str = item[table.primary.partition[0].name].get("S", "")
    return text if table.primary.sort and segments.is_word(text) else ""


def _by_partition_word(table: TableOutline, group: SampleGroup) -> list[SampleGroup]:
    """Keys of one shape are several entities, if the items under each word are of another kind."""
    parts: dict[str, SampleGroup] = {}
    for item in group.items:
        part = SampleGroup([], group.facet, shapes=set(group.shapes))
        parts.setdefault(partition_word(table, item), part).items.append(item)
    keys = {attribute.name for attribute in table.primary.attributes}
    layouts = {word: set(map(frozenset, part.items)) for word, part in parts.items()}
    if not _stand_apart(layouts) or any(
        _are_alike(*pair, keys) for pair in combinations(parts.values(), 2)
    ):
        return [group]
    return list(parts.values())


def _merge(alike: Sequence[SampleGroup], groups: list[SampleGroup]) -> None:
    for other in alike[1:]:
        alike[0].absorb(other)
    gone = set(alike[1:])
    groups[:] = [group for group in groups if group not in gone]


def _unscoped(group: SampleGroup) -> Hashable:
    """Its shapes without a word that only scopes a label, as a tenant does in acme#USER#1."""
    return frozenset(
        tuple(
            (None, *parts[2:])
            if len(parts) > 2 and not (parts[1] or "").isupper() and (parts[2] or "").isupper()
            else parts
            for parts in shape
        )
        for shape in group.shapes
    )


def _prefixes(table: TableOutline, group: SampleGroup) -> Hashable:
    """The leading labels, which set entities apart however alike their attributes are."""

    def prefix(name: str, parts: tuple[str | None, ...]) -> str | None:
        if len(parts) > 2:
            return None if "#" in name else parts[1] or parts[2]
        return parts[1] if is_generic(name) and (parts[1] or "").isupper() else None

    names = [attribute.name for attribute in table.primary.attributes]
    return frozenset(tuple(map(prefix, names, shape)) for shape in group.shapes)


def _are_alike(first: SampleGroup, second: SampleGroup, keys: set[str]) -> bool:
    a, b = first.attributes - keys, second.attributes - keys
    if not all(map(is_generic, keys)) and (a <= b or b <= a):
        return True
    return bool(a & b) and 2 * len(a & b) >= len(a | b)


def _type_attribute(table: TableOutline, groups: list[SampleGroup]) -> str | None:
    """An attribute whose values go together with the shapes of keys, or with sets of attributes."""
    items = [item for group in groups for item in group.items]
    primary = {attribute.name for attribute in table.primary.attributes}
    names = sorted({name for item in items for name in item} - primary)
    candidates = [_TypeCandidate(n, groups) for n in names if _may_be_type(table, n, items)]
    likely = [each for each in candidates if each.is_type()]
    return max(likely, key=_TypeCandidate.merit).name if likely else None


def _hints_at_type(name: str) -> bool:
    return not _TYPE_WORDS.isdisjoint(words(name)[-1:])


def _may_be_type(table: TableOutline, name: str, items: Sequence[Item]) -> bool:
    """Whether it holds a few short words, in every item or, with a fitting name, in most."""
    values = [item[name].get("S", "") for item in items if name in item]
    kinds = set(values)
    if len(kinds) > MOST_SHAPES or not all(re.fullmatch(r"\D[^#]{0,59}", v) for v in kinds):
        return False
    is_in_most = 2 * len(values) > len(items) and name not in table.key_attributes
    return len(values) == len(items) or (is_in_most and _hints_at_type(name))


class _TypeCandidate:
    """The evidence that one attribute tells the entities apart."""

    def __init__(self, name: str, groups: list[SampleGroup]) -> None:
        self.name, self._groups = name, groups
        self._items = [item for group in groups for item in group.items]
        self._layouts = defaultdict(set)  # by each of its values, the items' sets of attributes
        for item in (item for item in self._items if name in item):
            self._layouts[item[name]["S"]].add(frozenset(item))
        per_group = [{item[name]["S"] for item in g.items if name in item} for g in groups]
        self._follows_keys = len(self._layouts) > 1 and all(len(each) <= 1 for each in per_group)
        self._echoes = sum(map(_echoes, per_group, groups))
        self._is_named = _hints_at_type(name) and set(words(name)) <= _TYPE_WORDS | _ITEM_WORDS

    def merit(self) -> tuple[bool, bool, bool, int, int]:
        is_whole = all(self.name in item for item in self._items)
        return self._is_named, is_whole, self._follows_keys, self._echoes, len(self._layouts)

    def is_type(self) -> bool:
        kinds, groups, echoes = len(self._layouts), len(self._groups), self._echoes
        if self._is_named:
            distinct = len({frozenset().union(*each) for each in self._layouts.values()})
            tells_apart = self._follows_keys or (min(kinds, distinct) > 1 and 2 * distinct > kinds)
            return tells_apart or "entity" in words(self.name) or (kinds == 1 and echoes > 0)
        # Taken wrongly, a status would vanish from the model and its other values be refused.
        if not self._follows_keys:
            return _hints_at_type(self.name) and _stand_apart(self._layouts)
        repeats = kinds == groups and len(self._items) >= 2 * kinds
        is_echoed = echoes == groups or (repeats and 2 * echoes > groups)
        return is_echoed and not is_generic(self.name)


def _stand_apart(layouts: Mapping[str, set[frozenset[str]]]) -> bool:
    """Whether the items of each value all have an attribute that no other value's items have."""
    seen = Counter(name for each in layouts.values() for name in frozenset().union(*each))
    always = (frozenset.intersection(*each) for each in layouts.values())
    return len(layouts) > 1 and all(any(seen[name] == 1 for name in each) for each in always)


def _echoes(values: set[str], group: SampleGroup) -> bool:
    """Whether a label of the group's keys, or its facet, is short for one of the values."""
    labels = [part for shape in group.shapes for parts in shape for part in parts[1:] if part]
    labels += [group.facet.name.removesuffix("s")] if group.facet else []
    labels = [re.sub(r"^[$@]|_\d*$|-$", "", label) for label in labels]
    return any(abbreviates(label, value) for label in labels for value in values)


def _by_type(table: TableOutline, attribute: str, shaped: list[SampleGroup]) -> list[SampleGroup]:
    typed: dict[str, SampleGroup] = {}
    untyped = []
    for group in shaped:
        names = Counter(item[attribute]["S"] for item in group.items if attribute in item)
        if not names:
            untyped.append(group)
        for item in group.items if names else ():
            name = item[attribute]["S"] if attribute in item else names.most_common(1)[0][0]
            own = typed.setdefault(name, SampleGroup([], group.facet, name))
            own.items.append(item)
            own.shapes.add(_shape(table, item))
    return [*typed.values(), *untyped]


def _can_be_type(table: TableOutline, attribute: str) -> bool:
    wires = [sample.item[attribute] for sample in table.samples if attribute in sample.item]
    is_key = any(name == attribute for name, _ in table.primary.attributes)
    return not is_key and all(wire.get("S") for wire in wires)


def _by_version(
    table: TableOutline, library: Library, typed: list[SampleGroup]
) -> list[SampleGroup]:
    groups = []
    for group in typed:
        versions: dict[str, list[Item]] = defaultdict(list)
        for item in group.items:
            versions[item.get(str(library.type_version), {}).get("S", "")].append(item)
        for version, items in sorted(versions.items()):
            title = f"{group.type_name or ''}{f' v{version}' if len(versions) > 1 else ''}"
            shapes = {_shape(table, item) for item in items}
            groups.append(SampleGroup(items, group.facet, title=title, shapes=shapes))
    return groups


def _add_facets(table: TableOutline, groups: list[SampleGroup], type_attribute: str | None) -> None:
    keys = {*table.key_attributes, type_attribute}
    for facet in table.facets:
        members = [group for group in groups if group.facet is facet]
        if not members:
            # Its items may be listed in the table itself.
            wanted = set(facet.attributes) - keys
            members = [
                group
                for group in groups
                if group.facet is None
                and (
                    words(group.type_name or "") == words(facet.name)
                    or set() < group.attributes - keys <= wanted
                )
            ][:1]
        if not members:
            members = [_unsampled(table, facet, prefixed=len(table.facets) + len(groups) > 1)]
            members[0].type_name = facet.name if type_attribute else None
            groups += members
        members[0].facet = facet
        seen = {name for group in members for name in group.attributes}
        members[0].declared += [name for name in facet.attributes if name not in seen]


def _stand_in_key(attribute: str, alias: str) -> str:
    """The alias, with each part that is no fixed word as a placeholder."""
    parts = alias.split("#")

    def is_kept(position: int, part: str) -> bool:
        is_label = part != attribute and segments.is_word(part) and part.isupper()
        is_prefix = len(parts) > 1 and position == 0 and not re.search("(?i)id$|date$", part)
        is_word = is_prefix or (is_label and not is_generic(part))
        return bool(not part or segments.placeholder(part) or is_word)

    return "#".join(part if is_kept(at, part) else f"<{part}>" for at, part in enumerate(parts))


def _unsampled(table: TableOutline, facet: Facet | None, *, prefixed: bool) -> SampleGroup:
    """With `prefixed`, its key gets a label of its own unless the aliases show one."""
    item: Item = {}
    for name, kind in table.primary.attributes:
        text = _stand_in_key(name, (facet and facet.aliases.get(name)) or name)
        item[name] = {kind: {"S": text, "N": "0", "B": b"0"}[kind]}
    texts = {name: wire["S"] for name, wire in item.items() if "S" in wire}
    parts = [part for text in texts.values() for part in text.split("#")]
    label = ""
    if facet and prefixed and texts and all(map(segments.placeholder, parts)):
        name, text = texts.popitem()
        label = "_".join(words(facet.name)).upper() or "ITEM"
        item[name] = {"S": f"{label}#{text}"}
    return SampleGroup([item], facet, shapes={_shape(table, item)}, invented=label, sampled=False)


def _labels(group: SampleGroup, position: int) -> list[str]:
    """The words that all the group's keys have in one key attribute."""
    shapes = [shape[position][1:] for shape in sorted(group.shapes, key=repr)]
    return [word for word in shapes[0] if word and all(word in shape for shape in shapes)]


class Vocabulary:
    def __init__(self, table: TableOutline, groups: Sequence[SampleGroup]) -> None:
        self._table = table
        self._groups = groups
        self._by_label: dict[str, str] = {}
        self._by_value: dict[tuple[str, str], str] = {}
        self.labels = {word for group in groups for word in _labels(group, 0)[:1]}
        self.classes: dict[SampleGroup, str] = {}
        taken = {*IMPORTED, "Model", *(class_name(member) for member in CLIENT_MEMBERS)}
        derived: set[str] = set()
        for group in groups:
            name = self._class_name(group)
            if name in derived or (name in taken and name not in self.classes.values()):
                name += "Item"
            self.classes[group] = name = unused(name, taken | derived, "")
            taken.add(name)
            # The client has a class UserKey for User, so neither may stand beside the other.
            derived.update(name + suffix for suffix in CLASS_SUFFIXES)
            derived.update(name.removesuffix(s) for s in CLASS_SUFFIXES if name.endswith(s))

    def _class_name(self, group: SampleGroup) -> str:
        if name := group.title or group.type_name or (not group.facet and group.fixed_partition):
            return class_name(name)
        return class_name(self._facet_name(group) if group.facet else self._name_in_keys(group))

    def _facet_name(self, group: SampleGroup) -> str:
        assert group.facet is not None
        facet = singular(group.facet.name)
        if sum(other.facet is group.facet for other in self._groups) == 1:
            return facet
        own = next(iter(self._sort_labels(group)), "")
        return facet if self._is_head(facet, own) else self._child_name(group, facet, own)

    def _name_in_keys(self, group: SampleGroup) -> str:
        owner, *qualifiers = _labels(group, 0) or [""]
        if qualifiers:
            return f"{owner} {singular(qualifiers[-1])}"
        if len(self._groups) == 1 and (len(owner) < 3 or not self._is_labelled(group)):
            return singular(self._table.name)
        own = " ".join(self._sort_labels(group)[-2:])
        if self._is_head(owner, own):
            return owner or singular(self._table.name)
        is_marker = all(None not in shape[1] for shape in group.shapes)
        if len(own) > 2 and not (is_marker or self._rivals(group, own)):
            return singular(own)
        return self._child_name(group, owner, own)

    def _sort_labels(self, group: SampleGroup) -> list[str]:
        return _labels(group, 1) if self._table.primary.sort else []

    def _is_head(self, owner: str, own: str) -> bool:
        """Whether an item with these labels is the one that its partition is named for."""
        return not self._table.primary.sort or own.lower() in _HEADS or words(own) == words(owner)

    def _rivals(self, group: SampleGroup, own: str) -> list[SampleGroup]:
        others, sorts = (each for each in self._groups if each is not group), _labels(group, 1)
        return [each for each in others if own in _labels(each, 0) or _labels(each, 1) == sorts]

    def _child_name(self, group: SampleGroup, owner: str, own: str) -> str:
        # A link to another facet's items, under a label such as ID.
        rivals = self._rivals(group, own)
        linked = (g.facet.name for g in rivals if g.facet and _labels(g, 0)[:1] == [own])
        return f"{owner} {singular(next(linked, own)) or 'item'}"

    @staticmethod
    def _is_labelled(group: SampleGroup) -> bool:
        return all(len(shape[0]) > 2 for shape in group.shapes)

    def learn(self, label: str, values: Sequence[str], name: str) -> None:
        """One entity has a name for these values; others that lack one will use it too."""
        if not any(map(segments.TIMESTAMP.match, values)):
            if label:
                self._by_label.setdefault(label, name)
            for value in values:
                self._by_value.setdefault((label, value), name)

    def name_for(self, label: str, values: Sequence[str]) -> str | None:
        """A field name for the values that follow a label."""
        if known := next(filter(None, (self._by_value.get((label, v)) for v in values)), None):
            return known
        if all(map(segments.TIMESTAMP.fullmatch, values)):
            return "timestamp"
        if all(segments.TIMESTAMP.fullmatch(f"{value}T0") for value in values):
            return "date"
        are_words = all(segments.is_word(value) and value.isupper() for value in values)
        if label in self._by_label and not are_words:
            return self._by_label[label]
        stems = {segments.stem(value) for value in values}
        noun = self._owner(label) if label else stems.pop() if len(stems) == 1 else ""
        if not words(noun):
            return None
        is_plain = words(noun)[-1] in _SELF_EXPLAINING
        return field_name(singular(noun) + ("" if is_plain or are_words else " id"))

    def _owner(self, label: str) -> str:
        """The entity that a short label stands for, or else the label."""
        owners = [
            name
            for group, name in self.classes.items()
            if (group.type_name or group.facet)
            and abbreviates(label, name)
            and any(label in parts for shape in group.shapes for parts in shape)
        ]
        return min(owners, key=len) if owners and len(label) <= 4 else label
