"""A user's changes, bound to an entity's attributes, and what they make of a stored item."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from decimal import Decimal, localcontext
from itertools import pairwise
from typing import Any, Literal, NamedTuple, cast

from pydantic import ValidationError

from singletable.codec import scalars
from singletable.codec.model import require_equal
from singletable.codec.records import Record
from singletable.codec.rules import BOUND_ERRORS, Rules
from singletable.codec.shape import MISMATCH, Shape
from singletable.codec.untyped import decode_leniently
from singletable.codec.wire import (
    Item,
    Path,
    Unstorable,
    Wire,
    as_returned,
    path_text,
    same,
    value_at,
)
from singletable.compiler.design import unread_attributes
from singletable.errors import InvalidItem, InvalidRequest, InvalidStoredItem, OutOfBounds
from singletable.runtime.expressions.fields import FieldPlace, locate, require_same_form
from singletable.runtime.expressions.terms import (
    Change,
    Computed,
    Operand,
    Ref,
    Size,
    Value,
    attributes_in,
)
from singletable.runtime.fills import with_renewed_digests
from singletable.runtime.items import EntityItems

UNKNOWN: Any = object()
GROWING = ("add", "discard", "append", "prepend", "compute")


class Edit(NamedTuple):
    """One change, bound to an entity's attributes.

    `action` is set, remove, add, discard, append or prepend. Or it is compute, where DynamoDB
    cannot, and its operand a function from the old value to the new.
    """

    action: str
    path: Path
    place: FieldPlace
    operand: Operand | None = None
    value: Any = UNKNOWN  # what the path will hold, where no stored item is needed to tell

    @property
    def field(self) -> str:
        return str(self.path[0])

    @property
    def rules(self) -> Rules:
        return self.place.rules

    @property
    def is_literal(self) -> bool:
        """Whether it gives a whole field a value that owes nothing to the stored one."""
        return len(self.path) == 1 and self.value is not UNKNOWN


class Revision(NamedTuple):
    """In place of a value to set: a function from the stored value to the new one, unvalidated."""

    function: Callable[[Wire | None], Any]


def assignments(values: Mapping[str, Any]) -> list[Change[Any]]:
    return [Change("set", (name,), Value(value)) for name, value in values.items()]


def bind_changes(
    items: EntityItems, changes: Sequence[Change[Any]], stamps: Mapping[str, Any] = {}
) -> list[Edit]:
    """The user's changes, then those of the timestamps."""
    edits = []
    for position, change in enumerate([*changes, *assignments(stamps)]):
        if not isinstance(change, Change):
            raise InvalidRequest(
                f'expected a change such as attr("status").set("paid"), not {type(change).__name__}'
            )
        try:
            binder = binder_for(items, change.path, position < len(changes))
            edits.append(binder.edit(change.action, change.operand))
        except Unstorable as fault:
            raise items.refusal(Unstorable(fault.reason, *change.path, *fault.path)) from None
        except ValidationError as error:
            raise items.invalid(error, *change.path) from None
    if len({edit.place.stored[0] for edit in edits}) == len(edits):
        return edits
    ordered = sorted(edits, key=lambda edit: [repr(part) for part in edit.place.stored])
    for first, second in pairwise(edit.place for edit in ordered):
        if second.stored[: len(first.stored)] == first.stored:
            raise InvalidRequest(f"two changes overlap: {first.label} and {second.label}")
    return edits


def binder_for(items: EntityItems, path: Path, is_callers: bool) -> "Binder":
    """Raises InvalidRequest for a path that is not there, or that a caller may not change."""
    # A subclass, as bool is of int, may be equal to a key that is stored otherwise.
    outline = ("binder", path, is_callers) if {*map(type, path)} <= {str, int} else None
    if (binder := items.memo.get(outline)) is None:
        binder = Binder(items, path)
        if is_callers:
            binder.require_changeable()
        if outline:
            items.memo[outline] = binder
    return cast(Binder, binder)


class Binder:
    """Validates and encodes a change of one path, and so makes its Edit."""

    def __init__(self, items: EntityItems, path: Path) -> None:
        self.items = items
        self.path = path
        self.place = locate([items.entity], path)

    def require_changeable(self) -> None:
        items, path = self.items, self.path
        if self.place.stored[0] in items.hidden or path[0] in items.entity.kept_fields:
            raise InvalidRequest(
                f"{self.place.label} is kept by singletable, and cannot be changed"
            )
        for depth in range(len(path)):
            above = items.codec.locate(path[:depth])
            if above and above[1].is_frozen(path[depth]):
                frozen = path_text((items.label, *path[: depth + 1]))
                raise InvalidRequest(
                    f"{frozen} is frozen, and cannot be changed; put() replaces the whole item"
                )

    def edit(self, action: str, operand: Operand | None) -> Edit:
        if action == "remove":
            return self._removal()
        assert operand is not None
        if action == "set":
            return self._assignment(operand)
        if not isinstance(operand, Value):
            if action != "add":
                raise InvalidRequest(f"{action}() on {self.place.label} takes plain values")
            return self._assignment(Computed("+", Ref(self.path), operand))
        if self.place.shape.present.form:
            return self._computation(action, operand.value)
        if action in ("append", "prepend"):
            return self._members(action, operand.value, "list")
        shape = self.place.shape.present
        is_set = isinstance(operand.value, set | frozenset)
        if action == "discard" or shape.kind == "set" or (shape.kind == "any" and is_set):
            members = operand.value if is_set or type(operand.value) is list else [operand.value]
            return self._members(action, members, "set")
        return self._edit("add", Value(self._amount(operand.value)))

    def _edit(self, action: str, operand: Operand | None = None, value: Any = UNKNOWN) -> Edit:
        return Edit(action, self.path, self.place, operand, value)

    def _removal(self) -> Edit:
        field = self.place.field
        if field is not None and field.required:
            raise Unstorable("it is required, and cannot be removed")
        # Defaults are stored, so that filters see them and a default factory runs once.
        return self._literal(field.default()) if field and field.default else self._edit("remove")

    def _assignment(self, operand: Operand) -> Edit:
        if isinstance(operand, Value):
            is_revision = isinstance(operand.value, Revision)
            return self._revision(operand.value) if is_revision else self._literal(operand.value)
        own = (Ref(self.path), Ref, Value)
        if isinstance(operand, Computed) and (operand.left, *map(type, operand[1:])) == own:
            assert isinstance(operand.right, Value)
            if operand.function == "if_not_exists":
                fallback = self._literal(operand.right.value).operand or Value({"NULL": True})
                return self._edit(
                    "set", operand._replace(left=Ref(self.place.stored), right=fallback)
                )
            if self.place.shape.present.form:
                return self._computation(operand.function, operand.right.value)
            amount = Decimal(self._amount(operand.right.value)["N"])
            signed = amount if operand.function == "+" else amount.copy_negate()
            return self._edit("add", Value(scalars.DECIMAL.encode(signed)))
        return self._edit("set", self._computed(operand))

    def _literal(self, given: Any) -> Edit:
        value, wire = _storable(self.place.rules, self.place.shape, given)
        field = self.place.field
        if field is not None and field.is_omitted_when_empty and field.encode(value) is None:
            return self._edit("remove", value=value)
        return self._edit("set", Value(wire), value)

    def _revision(self, revision: Revision) -> Edit:
        rules, shape = self.place.rules, self.place.shape

        def compute(old: Wire | None) -> Wire:
            try:
                value = rules.validate(revision.function(old), stored=True)
                new = _storable(rules, shape, value)[1]
            except ValidationError as error:
                raise self.items.invalid(error, *self.path) from None
            return shape.keep_undeclared(old, new, edited=True) if old else new

        return self._edit("compute", Value(compute))

    def _computed(self, operand: Operand) -> Operand:
        if isinstance(operand, Size):
            raise InvalidRequest("DynamoDB has size() in conditions, and not in set()")
        if isinstance(operand, Ref):
            source = locate([self.items.entity], operand.path)
            require_same_form(self.place, source)
            return Ref(source.stored)
        if isinstance(operand, Value):
            return Value(self.place.shape.encode_operand(operand.value))
        if operand.function in "+-" and (form := self.place.shape.present.form):
            raise InvalidRequest(f"{self.place.label} is stored as {form}; add() a plain value")
        return Computed(operand.function, *map(self._computed, (operand.left, operand.right)))

    def _computation(self, action: str, given: Any) -> Edit:
        """DynamoDB cannot see into a form, so this is done here, to the value that a read gives."""
        shape = self.place.shape.present
        kind = shape.unformed.kind
        suited = {"list": ("append", "prepend"), "set": ("add", "discard"), "str": (), "bytes": ()}
        if action not in suited.get(kind, ("add", "+", "-")):
            raise InvalidRequest(f"{action}() does not suit {self.place.label}")
        if kind == "set":
            given = set(given) if isinstance(given, set | frozenset | list) else {given}
        elif shape.unformed.is_number:
            given = shape.unformed.adapter.validate_python(given)

        def compute(wire: Wire | None) -> Wire:
            wire = None if wire is None or "NULL" in wire else wire
            try:
                if kind == "list" and shape.is_packed:
                    # As they are stored, since members may hold what no model declares.
                    members = shape.unformed.encode_operand(list(given))["L"]
                    held = shape.unform(wire)["L"] if wire else None
                    return shape.reform({"L": _combined(action, held, members)})
                old = shape.validated(wire) if wire else None
                value = shape.operand(_combined(action, old, given))
                require_equal(shape, value, shape.validated(wire := shape.encode(value)))
                return wire
            except MISMATCH:
                raise Unstorable(f"{action}() cannot work with the value that is stored") from None

        return self._edit("compute", Value(compute))

    def _amount(self, amount: Any) -> Wire:
        shape = self.place.shape.present
        wire = shape.encode_operand(amount) if "N" in shape.tags else {}
        if "N" not in wire:
            raise Unstorable("only a number can be added to a number, and members to a set")
        return wire

    def _members(self, action: str, given: Iterable[Any], kind: Literal["list", "set"]) -> Edit:
        shape, build = self.place.shape.present, list if kind == "list" else set
        if shape.kind == "any":
            return self._edit(action, Value(shape.encode(build(given))))
        if shape.kind != kind or shape.member is None:
            raise InvalidRequest(f"{action}() needs a {kind}, and {path_text(self.path)} is none")
        rules = self.items.codec.rules((*self.path, 0))
        members = [_storable(rules, shape.member, member)[0] for member in given]
        return self._edit(action, Value(shape.encode(build(members))))


def _combined(action: str, old: Any, given: Any) -> Any:
    if action in ("append", "prepend"):
        return [*(old or ()), *given] if action == "append" else [*given, *(old or ())]
    if isinstance(given, set):
        return (old or set()) | given if action == "add" else (old or set()) - given
    if old is None:
        return -given if action == "-" else given
    with localcontext(scalars.EXACT):
        return old - given if action == "-" else old + given


def _storable(rules: Rules, shape: Shape, given: Any) -> tuple[Any, Wire]:
    """A validated value and its stored form, if that reads back equal."""
    if not rules.is_known:
        return given, shape.encode_operand(given)
    value = rules.validate(shape.as_input(given))
    wire = shape.encode(value)
    read = rules.validate(decode_leniently(shape, as_returned(wire)), stored=True)
    require_equal(shape, value, read)
    return read if shape.holds_forms else value, wire


def apply_edits(record: Record, stored: Item, complete: Item, edits: Sequence[Edit]) -> Item:
    """`complete` is `stored` with the fields that only its keys hold. Raises Unstorable."""
    before = _apart_from(complete, edits)
    for edit in edits:
        _fill_defaults(record, {"M": before}, edit.path)
    after = _apart_from(before, edits)
    removals = []
    for edit in edits:
        try:
            wire = _outcome(edit, stored, before)
            if wire is None:
                removals.append(edit.place.stored)
            else:
                _assign(after, edit.place.stored, wire)
        except Unstorable as fault:
            raise Unstorable(fault.reason, *edit.path) from None
    # Later positions first, so that each still means what it meant before the update.
    for path in sorted(removals, key=lambda p: [(str(type(x)), x) for x in p], reverse=True):
        if value_at(after, path) is not None:
            del _container(after, path)[path[-1]]
    for edit in edits:
        # Validation will name an edit that leaves no member of a union.
        old, new = (_union_members(record, {"M": item}, edit.path) for item in (before, after))
        if any(first is not second for first, second in zip(old, new, strict=False)):
            reason = "it would become another member of its union; set that as a whole"
            raise Unstorable(reason, *edit.path)
    return after


def _apart_from(item: Item, edits: Sequence[Edit]) -> Item:
    """A copy that shares nothing which the edits change in place."""
    entered = {str(edit.place.stored[0]) for edit in edits if edit.path[1:]}
    return item | {name: deepcopy(item[name]) for name in entered & item.keys()}


def _union_members(shape: Shape, wire: Wire | None, path: Path) -> list[Shape]:
    """What each stored value above the path's end is. Raises Unstorable if one has no such part."""
    members = []
    for part in path:
        if wire is None or "NULL" in wire:
            break
        try:
            member = shape.member_for(wire)
        except MISMATCH:
            break
        if (child := member.child(part)) is None:
            raise Unstorable("the stored member of its union has no such field", *path)
        members += [member] if shape.present.kind == "union" else []
        wire, shape = value_at({"": wire}, ("", child[0])), child[1]
    return members


def _fill_defaults(shape: Shape, wire: Wire | None, path: Path) -> None:
    """Store the defaults along a path, which an item older than its fields lacks."""
    for part in path:
        child = shape.child(part)
        if wire is None or child is None:
            return
        field = shape.present.fields.get(str(part))
        absent = field is not None and "M" in wire and field.attribute not in wire["M"]
        if absent and field and field.default and (default := field.encode(field.default())):
            wire["M"][field.attribute] = default
        wire, shape = value_at({"": wire}, ("", child[0])), child[1]


def _outcome(edit: Edit, stored: Item, before: Item) -> Wire | None:
    if edit.operand is None:
        return None
    if edit.action == "compute" and isinstance(edit.operand, Value):
        computed: Wire = edit.operand.value(value_at(before, edit.place.stored))
        return computed
    operand = _evaluate(edit.operand, stored, before)
    if edit.action == "set":
        return operand
    assert operand is not None
    current = value_at(before, edit.place.stored)
    current = None if current is None or "NULL" in current else current
    if "N" in operand:
        return _added(edit.place.shape.present, current, operand)
    if edit.action in ("append", "prepend"):
        if current is not None and "L" not in current:
            raise Unstorable("the stored value is not a list")
        return {"L": _combined(edit.action, _members(current), operand["L"])}
    if current is None and edit.action == "discard":
        return value_at(before, edit.place.stored)
    return _set_after(edit, _members(current), _members(operand))


def _added(shape: Shape, current: Wire | None, amount: Wire) -> Wire:
    if shape.kind == "float" and current and "N" in current:
        total = scalars.EXACT.add(Decimal(current["N"]), Decimal(amount["N"]))
        return scalars.FLOAT.encode(float(total))
    return _sum("+", current or {"N": "0"}, amount)


def _set_after(edit: Edit, held: list[Wire], given: list[Wire]) -> Wire:
    kept = [member for member in held if not any(same(member, each) for each in given)]
    return _as_set(edit.place.shape.present, kept + given if edit.action == "add" else kept)


def _members(wire: Wire | None) -> list[Wire]:
    ((tag, content),) = (wire or {"L": []}).items()
    if tag not in ("L", "SS", "NS", "BS"):
        raise Unstorable("the stored value is not a set")
    return list(content) if tag == "L" else [{tag[0]: member} for member in content]


def _as_set(shape: Shape, members: list[Wire]) -> Wire:
    tags = {tag for member in members for tag in member}
    if tags in ({"S"}, {"N"}, {"B"}) and f"{min(tags)}S" in shape.tags:
        (tag,) = tags
        return {f"{tag}S": [member[tag] for member in members]}
    return {"L": members}


def _evaluate(operand: Operand, stored: Item, before: Item) -> Wire | None:
    if isinstance(operand, Value):
        wire: Wire = operand.value
        return wire
    if len(operand) == 1:
        # An attribute that is left out for being None reads as None.
        return deepcopy(value_at(before, operand[0])) or {"NULL": True}
    function, left, right = operand
    if function == "if_not_exists":
        assert isinstance(left, Ref)
        return _evaluate(left if value_at(stored, left.path) else right, stored, before)
    return _sum(function, _evaluate(left, stored, before), _evaluate(right, stored, before))


def _sum(sign: str, left: Wire | None, right: Wire | None) -> Wire:
    if not (left and right and "N" in left and "N" in right):
        raise Unstorable("its sum has a part that is not a stored number")
    combine = scalars.EXACT.add if sign == "+" else scalars.EXACT.subtract
    return scalars.DECIMAL.encode(combine(Decimal(left["N"]), Decimal(right["N"])))


def _container(item: Item, path: Path) -> Any:
    parent = value_at(item, path[:-1]) or {}
    tag = "L" if isinstance(path[-1], int) else "M"
    if tag not in parent:
        raise Unstorable("what should hold it is None or absent; set that as a whole")
    return parent[tag]


def _assign(item: Item, path: Path, wire: Wire) -> None:
    container, last = _container(item, path), path[-1]
    if isinstance(last, int) and last >= len(container):
        container.append(wire)
    else:
        container[last] = wire


def source_attributes(edits: Sequence[Edit]) -> set[str]:
    """The attributes that edits read, besides those that they change."""
    return attributes_in(*(edit.operand for edit in edits))


def rewrite(
    items: EntityItems,
    sealed: Item,
    edits: Sequence[Edit],
    version: int | None = None,
    *,
    moves: bool = False,
) -> tuple[Any, Item]:
    """The model and the item that edits make of a stored item.

    It has `version` or the next, right keys, and every attribute that is not declared.
    """
    replaced = {edit.place.stored[0] for edit in edits if edit.is_literal}
    decoder = items.decoder
    # What is replaced need not be readable.
    filled = decoder.filled(sealed, items.codec.record.attributes - replaced)
    others = {name: wire for name, wire in filled.items() if name not in replaced}
    stored = filled | decoder.checked(decoder.opened(others, undeclared=moves))
    complete, edited = _edited(items, stored, edits)
    model, item = items.encode(_validated(items, stored, edited, edits, version), sealed=False)
    for field in items.codec.fields.values():
        old, new = edited.get(field.attribute), item.get(field.attribute)
        if old and new and old != new:
            item[field.attribute] = field.shape.keep_undeclared(old, new, edited=True)
    removed = complete.keys() - edited.keys()
    kept = {n: wire for n, wire in stored.items() if n not in items.managed and n not in removed}
    if filled is not sealed:
        # What a fill gave is a change, though no edit made it.
        stored = sealed | {n: wire for n, wire in stored.items() if filled[n] is sealed.get(n)}
    item = items.finished(kept | item, stored, sealed)
    return model, with_renewed_digests(sealed, item, items.managed) if moves else item


def created(
    items: EntityItems, start: Item, edits: Sequence[Edit], version: int | None
) -> tuple[Any, Item]:
    """The model and the new item that edits make of `start`: a key, and its fields' attributes."""
    _, edited = _edited(items, start, edits)
    return items.encode(_validated(items, start, edited, edits, version))


def _edited(items: EntityItems, stored: Item, edits: Sequence[Edit]) -> tuple[Item, Item]:
    """The fields' attributes, before and after the edits."""
    sources = source_attributes(edits)
    # Gives what only the keys hold, and the defaults of fields that are newer than the item.
    unstored = [f for f in items.codec.fields.values() if f.attribute not in stored]
    in_keys = items.decoder.values(stored, [f.name for f in unstored]).keys()
    wanted = [f.name for f in unstored if f.name in in_keys or f.attribute in sources]
    recovered = items.decoder.valid_values(stored, wanted)
    # Index keys go, or a field that an edit removes would be read back out of them.
    hidden = items.hidden | (unread_attributes(stored) - items.codec.record.attributes)
    complete = {name: wire for name, wire in stored.items() if name not in hidden}
    touched = {edit.field for edit in edits if not edit.is_literal}
    try:
        if any(f.is_derived and (f.name in touched or f.attribute in sources) for f in unstored):
            recovered |= _defaults(items, stored, edits)
        for field in unstored:
            if field.name in recovered and (wire := field.encode(recovered[field.name])):
                complete[field.attribute] = wire
        in_keys_only = {name: complete[name] for name in items.key_only if name in complete}
        return complete, apply_edits(items.codec.record, stored | in_keys_only, complete, edits)
    except Unstorable as fault:
        raise items.refusal(fault) from None


def _validated(
    items: EntityItems, stored: Item, edited: Item, edits: Sequence[Edit], version: int | None
) -> Any:
    values = items.codec.decode(edited)
    if versions := items.versions:
        values[versions.field] = version or versions.after(values.get(versions.field))
    try:
        return items.codec.validate(values)
    except ValidationError as error:
        raise _blamed(items, items.invalid(error), stored, edits) from None


def _defaults(items: EntityItems, stored: Item, edits: Sequence[Edit]) -> dict[str, Any]:
    """Of the fields that the item lacks, as a read would make each from those before it."""
    fields, held = items.codec.fields, items.decoder.values(stored).keys()
    values = {e.field: e.value for e in edits if e.is_literal and fields.find(e.field)}
    values = {name: value for name, value in values.items() if fields[name].required}
    values |= items.decoder.valid_values(stored, held & fields.keys())
    lacking = [field for field in fields.values() if not (field.required or field.name in held)]
    for field in lacking:
        try:
            values[field.name] = field.info.get_default(
                call_default_factory=True, validated_data=values
            )
        except KeyError:
            raise Unstorable("its default needs a field that has no value", field.name) from None
    return {field.name: values[field.name] for field in lacking}


def _blamed(
    items: EntityItems, error: InvalidItem, stored: Item, edits: Sequence[Edit]
) -> InvalidItem:
    """As the kind that tells whose fault it is that the edited item is invalid."""
    faults = {(each["type"], each["loc"]) for each in error.errors}
    touched = {edit.field for edit in edits}
    try:
        items.codec.validate(items.decoder.values(stored))
    except ValidationError as earlier:
        old = {(each["type"], each["loc"]) for each in items.invalid(earlier).errors}
        if faults <= old and not any(path and path[0] in touched for _, path in faults):
            return error.as_kind(InvalidStoredItem)
    summed = {edit.path for edit in edits if edit.action in GROWING or _is_sum(edit.operand)}
    is_bound = all(kind in BOUND_ERRORS and path in summed for kind, path in faults)
    return error.as_kind(OutOfBounds) if is_bound else error


def _is_sum(operand: Operand | None) -> bool:
    return isinstance(operand, Computed) and operand.function in "+-"
