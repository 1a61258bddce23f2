"""Changing some fields of an item, and every key that depends on them.

Where it can, DynamoDB applies an edit to an item that was not read, on the assumptions under which
that leaves it valid. If one is wrong, DynamoDB returns the item, and the update starts from it.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from singletable.codec import scalars
from singletable.codec.rules import Schema
from singletable.codec.shape import Shape
from singletable.codec.wire import Item, Path, Unstorable, Wire, as_decimal, same, same_items
from singletable.compiler.design import KeyDesign
from singletable.compiler.findings import listed
from singletable.errors import InvalidItem, InvalidKey, InvalidRequest
from singletable.runtime.expressions.fields import locate
from singletable.runtime.expressions.terms import (
    Change,
    Clause,
    Computed,
    Condition,
    Ref,
    Value,
    any_of,
    compares,
    exists,
    has_tag,
    holds,
    missing,
    operators_in,
)
from singletable.runtime.items import EntityItems
from singletable.runtime.keys import in_index, primary_key
from singletable.runtime.writes.actions import Action, Requirement
from singletable.runtime.writes.delete import Delete
from singletable.runtime.writes.edits import (
    UNKNOWN,
    Edit,
    bind_changes,
    rewrite,
    source_attributes,
)
from singletable.runtime.writes.guards import guard_inputs, guards_of
from singletable.runtime.writes.move import MoveItem
from singletable.runtime.writes.put import Put, Save
from singletable.runtime.writes.requirements import Requirements, as_read, enforce
from singletable.runtime.writes.write import KeyedWrite, Prepared, Write

Direct = tuple[list[Clause], list[Condition[Any]]]
BOUNDS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}
FLOAT_GAP = 18  # powers of ten; a float has up to 17 digits of its own


def direct(items: EntityItems, edit: Edit) -> Direct | None:
    """The edit's clauses and assumptions; None if only the whole item can tell that it is valid."""
    if not edit.rules.self_contained or edit.action == "compute":
        return None
    path = edit.place.stored
    if edit.action in ("set", "remove"):
        found = _assignment(edit) if edit.action == "set" else _removal(items, edit)
    elif edit.rules.constraints is None:
        return None
    elif edit.place.shape.present.kind == "set":
        found = _set_change(edit, edit.rules.constraints)
    elif edit.action in ("append", "prepend"):
        found = _extension(edit, edit.rules.constraints)
    else:
        found = _addition(edit, edit.rules.constraints)
    if found is not None and len(path) > 1:
        found[1].append(exists(*path) if isinstance(path[-1], int) else has_tag(path[:-1], "M"))
    return found


@lru_cache(maxsize=1024)
def required_attributes(items: EntityItems) -> list[tuple[Path, Condition[Any]]]:
    """By the path of each required field, a test that an item has it. An older one may not."""
    tests = []
    for path, stored, shape, certain in _required(items.codec.record, (), (), (), True):
        if path[0] in items.keys.exact_fields or path[0] == items.entity.version:
            continue
        spelt = shape.spelling is not None and len(shape.tags) == 1
        test = has_tag(stored, *shape.tags) if spelt else exists(*stored)
        if not certain:
            test |= ~has_tag(stored[:-1], "M")
        elif in_keys := items.entity.keys_holding(str(path[0])):
            test |= missing(*stored) & exists(in_keys[0])
        tests.append((path, test))
    return tests


def _required(
    record: Shape, path: Path, stored: Path, within: tuple[Shape, ...], certain: bool
) -> Iterator[tuple[Path, Path, Shape, bool]]:
    """With each field, whether every valid item has the record that holds it."""
    for field in record.fields.values():
        here, inner = ((*path, field.name), (*stored, field.attribute)), field.shape.present
        required = field.required and not field.may_lack
        if required:
            yield *here, field.shape, certain
        if inner.fields and inner not in within:
            always = certain and required and inner is field.shape
            yield from _required(inner, *here, (*within, inner), always)


def _assignment(edit: Edit) -> Direct | None:
    operand = edit.operand
    keeps_own = isinstance(operand, Computed) and operand[:2] == (
        "if_not_exists",
        Ref(edit.place.stored),
    )
    plain = operand.right if keeps_own and isinstance(operand, Computed) else operand
    if not isinstance(plain, Value) or (keeps_own and "NULL" in plain.value):
        return None
    if keeps_own and edit.place.shape.present.is_encrypted:
        return None
    return [Clause("SET", edit.place.stored, operand)], []


def _removal(items: EntityItems, edit: Edit) -> Direct | None:
    field, parent = edit.place.field, edit.place.parent
    if field is not None and not (field.omits_none or field.omits_empty):
        return None
    if parent.kind == "record" and not parent.is_model:
        return None
    if parent.member:
        constraints = items.codec.rules(edit.path[:-1]).constraints
        if constraints is None or "min_length" in constraints:
            return None
    return [Clause("REMOVE", edit.place.stored)], []


def _wire(edit: Edit) -> Any:
    assert isinstance(edit.operand, Value)
    return edit.operand.value


def _set_change(edit: Edit, constraints: Schema) -> Direct | None:
    (tag,), path, field = _wire(edit), edit.place.stored, edit.place.field
    omits_empty = field is not None and field.omits_empty
    # DynamoDB removes a set that loses its last member, and changes only top-level sets.
    shrinks_badly = edit.action == "discard" and not omits_empty
    if (
        tag == "L"
        or len(path) > 1
        or shrinks_badly
        or {"min_length", "max_length"} & {*constraints}
    ):
        return None
    there = has_tag(path, tag)
    clause = Clause("ADD" if edit.action == "add" else "DELETE", path, edit.operand)
    return [clause], [there | missing(*path) if omits_empty else there]


def _extension(edit: Edit, constraints: Schema) -> Direct | None:
    if constraints["type"] != "list" or "max_length" in constraints:
        return None
    path = edit.place.stored
    ends = Ref(path), Value(_wire(edit))
    joined = Computed("list_append", *(ends if edit.action == "append" else ends[::-1]))
    return [Clause("SET", path, joined)], [has_tag(path, "L")]


def _addition(edit: Edit, constraints: Schema) -> Direct | None:
    kind, path = constraints["type"], edit.place.stored
    if kind not in ("int", "float", "decimal") or "multiple_of" in constraints:
        return None
    amount = Decimal(_wire(edit)["N"])
    places = 0 if kind == "int" else constraints.get("decimal_places")
    if places is not None and scalars.EXACT.remainder(scalars.EXACT.scaleb(amount, places), 1):
        return None
    bounds = [
        (BOUNDS[name], as_decimal(constraints[name])) for name in BOUNDS if name in constraints
    ]
    if "max_digits" in constraints:
        if places is None:
            return None
        most = Decimal(1).scaleb(constraints["max_digits"] - places)
        bounds += [("<", most), (">", -most)]
    clause = Clause("SET", path, Computed("+", Ref(path), Value(_wire(edit))))
    try:
        assumptions = [has_tag(path, "N")]
        if kind == "float":
            bounds = [_as_floats_round(*bound) for bound in bounds]
            assumptions += [_sum_fits(path, amount)] if amount else []
        return [clause], assumptions + [_stays(path, *bound, amount) for bound in bounds]
    except Unstorable:
        return None


def _as_floats_round(operator: str, bound: Decimal) -> tuple[str, Decimal]:
    """DynamoDB's sum is exact, and one just inside a strict bound would read as the bound."""
    if operator not in ("<", ">") or not bound:
        return operator, bound
    inward = math.nextafter(bound, -math.inf if operator == "<" else math.inf)
    return f"{operator}=", as_decimal(inward)


def _sum_fits(path: Path, amount: Decimal) -> Condition[Any]:
    """The exact sum of two floats of very different sizes would pass DynamoDB's 38 digits."""
    least, most = (Decimal(f"1E{amount.adjusted() + shift}") for shift in (-FLOAT_GAP, FLOAT_GAP))
    spans = ((least, most), (most.copy_negate(), least.copy_negate()), (Decimal(0), Decimal(0)))
    ends = ([Value(scalars.DECIMAL.encode(end)) for end in span] for span in spans)
    return any_of(*(Condition("BETWEEN", Ref(path), *pair) for pair in ends))


def _stays(path: Path, operator: str, bound: Decimal, amount: Decimal) -> Condition[Any]:
    return compares(path, operator, scalars.DECIMAL.encode(scalars.EXACT.subtract(bound, amount)))


# With these, a condition stays within DynamoDB's bytes as well as its operators.
MOST_OPERATORS = 200
OPERATORS_PER_EDIT = 2


class Update(KeyedWrite):
    operation = "update"
    needs_a_change = True

    def __init__(
        self,
        items: EntityItems,
        changes: Sequence[Change[Any]],
        key: Mapping[str, Any],
        only_if: Condition[Any] | None = None,
        if_version: int | None = None,
        *,
        gives_model: bool = True,
    ) -> None:
        self.gives_model = gives_model
        if stray := [n for n in key if n in items.codec.fields and n not in items.keys.fields]:
            raise InvalidKey(
                f"{self.operation} takes the key's fields as keywords, and {stray[0]} is not one "
                f'of them; to change it, pass attr("{stray[0]}").set(...)'
            )
        super().__init__(items, key, only_if, if_version)
        if self.needs_a_change and not changes:
            raise InvalidRequest(f"an update of {items.label} needs at least one change")
        self.changes = changes
        try:
            self._plan()
        except Unstorable as fault:
            raise items.about(items.refusal(fault), self.key_values) from None
        except InvalidItem as error:
            raise items.about(error, self.key_values) from None

    def _plan(self) -> None:
        items = self.items
        self.stamps = items.stamps(created=True)
        updated = {name: at for name, at in self.stamps.items() if name == items.entity.updated}
        self.edits = bind_changes(items, self.changes, updated)
        self.touched = {edit.field for edit in self.edits}
        if in_key := [name for name in items.keys.fields if name in self.touched]:
            raise InvalidKey(
                f"{self.operation} cannot change {items.label}.{listed(in_key)}, which is in the "
                "primary key; use move()"
            )
        self.affected = items.keys.affected_by(self.touched)
        self.guarded = not self.touched.isdisjoint(guard_inputs(items.entity))
        self.complete = _completeness(items, self.edits, self.only_if)
        self._check_operands()
        # Without a keyring, a read shows in time that the result could not be given.
        is_blind = items.decoder.encrypted and not items.decoder.cipher.has_keyring
        must_read = self.complete is None or not self.changes or (is_blind and self.gives_model)
        self.direct = None if must_read else self._direct()
        self.reads_first = self.direct is None

    def prepare(self, stored: Item | None, now: float) -> Prepared:
        needs = Requirements(self.items, self.key, now)
        requirements = needs.present() + self._asked(needs, stored)
        if stored is not None:
            enforce(requirements, stored)
            return self._from_stored(stored, requirements)
        assert self.direct is not None
        clauses, assumptions = self.direct
        requirements += map(Requirement, (*assumptions, *(self.complete or ())))
        action = Action(self.key, requirements, clauses=self._sendable(clauses))
        return Prepared([action], returns="ALL_NEW")

    def _asked(self, needs: Requirements, stored: Item | None) -> list[Requirement]:
        return needs.version(self.if_version) + needs.only_if(self.only_if, stored)

    def _sendable(self, clauses: list[Clause]) -> list[Clause]:
        """Without those for `key_only` fields, which their keys carry, and with values sealed."""
        items, sendable = self.items, []
        for verb, path, operand in clauses:
            name = str(path[0])
            if name in items.decoder.encrypted and isinstance(operand, Value):
                operand = Value(items.decoder.cipher.sealed(self.key | {name: operand.value})[name])
            sendable += [Clause(verb, path, operand)] * (name not in items.key_only)
        return sendable

    def _check_operands(self) -> None:
        """What is too large or too deep by itself is refused before any request."""
        least: Item = dict(self.key)
        for position, edit in enumerate(self.edits):
            if isinstance(edit.operand, Value) and edit.action != "compute":
                wire = edit.operand.value
                for _ in edit.path[1:]:
                    wire = {"L": [wire]}
                name = str(edit.place.stored[0])
                least[f"{name}[{position}]" if name in least else name] = wire
        self.items.check_limits(least)

    def _direct(self) -> Direct | None:
        items = self.items
        known = {name: self.key_values[name] for name in items.keys.exact_fields}
        known |= {edit.field: edit.value for edit in self.edits if edit.is_literal}
        found = _unseen(items, self.edits, lambda key: in_index(key, known) is False)
        if found is None:
            return None
        clauses, assumptions = found
        derived = items.keys.rewritten(self.affected, known)
        written = {str(c.path[0]): {"NULL": True} for c in clauses if c.verb == "SET"}
        try:
            items.without_key_only(written | {n: wire for n, wire in derived.items() if wire})
        except Unstorable:
            return None
        if items.entity.ttl in self.touched and items.ttl_attribute in items.hidden:
            derived[str(items.ttl_attribute)] = items.expiry(known)
        clauses += _clauses(derived)
        if items.design.shared:
            # Whether an item joins an index that it is not in depends on what is stored.
            assumptions += [exists(name) for name, wire in derived.items() if wire]
        if name := items.version_attribute:
            assumptions.append(has_tag((name,), "N") | missing(name))
        return clauses + self._next_version(), assumptions + self._key_fields_stored()

    def _key_fields_stored(self) -> list[Condition[Any]]:
        """An item may hold a field only inside an index key, and would lose it with that key."""
        fields, exact = self.items.codec.fields, self.items.keys.exact_fields
        return [
            ~missing(fields[name].attribute) | missing(attribute)
            for key in self.affected
            for attribute, template in key.templates.items()
            for name in template.lossless_fields
            if name not in self.touched and name not in exact
        ]

    def _next_version(self) -> list[Clause]:
        if not (name := self.items.version_attribute):
            return []
        current = Computed("if_not_exists", Ref((name,)), Value({"N": "0"}))
        return [Clause("SET", (name,), Computed("+", current, Value({"N": "1"})))]

    def _from_stored(self, stored: Item, requirements: list[Requirement]) -> Prepared:
        items = self.items
        if not self.changes:
            checks = [] if self.gives_model else [Action(self.key, requirements)]
            return Prepared(checks, items.decoder.decode(stored) if self.gives_model else None)
        if self.stamps:
            # The time of this attempt, or it could be before that of the write that it follows.
            self._plan()
        model, item = rewrite(items, stored, self.edits)
        if not same_items(primary_key(items.design, item), self.key):
            raise InvalidItem(
                f"this update would give the {items.label} another primary key; use move()"
            )
        before, after = self.guards_held(stored), guards_of(items, vars(model), self.key)
        contained = all(edit.rules.self_contained for edit in self.edits)
        if contained and (before == after or not self.gives_model):
            used, clauses, assumptions = self._narrowly(stored, model, item)
            if self.guarded or before != after:
                used |= items.entity.attributes_of(guard_inputs(items.entity))
            requirements += map(Requirement, assumptions)
        else:
            # Validators may read any field, and a transaction does not return the new item.
            names = dict.fromkeys((*item, *stored))
            changed = {n: item.get(n) for n in names if not same(item.get(n), stored.get(n))}
            replaced = {e.field for e in self.edits if e.is_literal} - guard_inputs(items.entity)
            changed |= {name: item.get(name) for name in sorted(self._attributes(replaced))}
            changed |= {n: item.get(n) for n in items.keys.rewritten(self.affected, vars(model))}
            if items.entity.ttl in replaced:
                changed[str(items.ttl_attribute)] = item.get(str(items.ttl_attribute))
            used = {*items.managed, *changed} - self._attributes(replaced)
            clauses = _clauses(changed)
        requirements = as_read(items, stored, used | source_attributes(self.edits), requirements)
        action = Action(self.key, requirements, None, self._sendable(clauses))
        return Prepared([action], model, before, after, "ALL_NEW")

    def _narrowly(
        self, stored: Item, model: Any, item: Item
    ) -> tuple[set[str], list[Clause], list[Condition[Any]]]:
        """The attributes that were used, and the write. What DynamoDB can apply by itself, it does.

        So adding to a counter stays atomic, and conflicts with no other writer that does the same.
        """
        items = self.items
        replaced = {edit.field for edit in self.edits if edit.is_literal}
        computed = (self.touched & _keyed_fields(items)) - replaced
        unseen = [(edit.field, direct(items, edit)) for edit in self.edits]
        for name, found in unseen:
            if found is None or not all(holds(each, stored) for each in found[1]):
                computed.add(name)
        applied = [found for name, found in unseen if found and name not in computed]
        clauses = [clause for found in applied for clause in found[0]]
        assumptions = [each for found in applied for each in found[1]]
        assumptions += [test for test in self.complete or () if holds(test, stored)]

        inputs = self._attributes({name for key in self.affected for name in key.inputs} - replaced)
        used = inputs | self._attributes(computed)
        # A field that only the old keys hold is stored before they go.
        written = self._attributes(computed) | (inputs - stored.keys())
        derived = items.keys.rewritten(self.affected, vars(model)).keys()
        if items.decoder.only_in_keys(stored, used | self._attributes(self.touched)):
            used |= items.keys.derived.keys()
        if items.design.shared:
            used |= derived
        if items.entity.ttl in self.touched and items.ttl_attribute in items.hidden:
            written.add(str(items.ttl_attribute))
        clauses += _clauses({name: item.get(name) for name in sorted(written | derived)})
        if version := items.version_attribute:
            counted = "N" in stored.get(version, {})
            clauses += self._next_version() if counted else _clauses({version: item[version]})
            used |= set() if counted else {version}
        return used, clauses, assumptions

    def _attributes(self, names: Iterable[str]) -> set[str]:
        """An extra has no field, and is stored under its own name."""
        fields = self.items.codec.fields
        return {fields[name].attribute if name in fields else name for name in names}


def _completeness(
    items: EntityItems, edits: Sequence[Edit], only_if: Condition[Any] | None
) -> list[Condition[Any]] | None:
    """That the item has the required fields that stay; None if that is too much to ask."""
    replaced = [edit.path for edit in edits if edit.value is not UNKNOWN]
    tests = [
        test
        for path, test in required_attributes(items)
        if not any(path[: len(each)] == each for each in replaced)
    ]
    own = [] if only_if is None else [only_if]
    count = operators_in(*tests, *own) + OPERATORS_PER_EDIT * len(edits)
    return tests if not tests or count <= MOST_OPERATORS else None


def _keyed_fields(items: EntityItems) -> set[str]:
    """The fields from which another attribute, or a guard, is made."""
    entity = items.entity
    inputs = {name for key in items.keys.secondary for name in key.inputs} | guard_inputs(entity)
    return inputs | {entity.ttl} if entity.ttl else inputs


def _unseen(
    items: EntityItems, edits: Sequence[Edit], leaves: Callable[[KeyDesign], bool]
) -> Direct | None:
    """The edits' clauses and assumptions, unless they, a key or a guard need the stored item.

    `leaves` tells whether the new values alone put the item outside a key's index.
    """
    touched = {edit.field for edit in edits}
    known = items.keys.exact_fields | {edit.field for edit in edits if edit.is_literal}
    whole = guard_inputs(items.entity) | items.entity.primary.inputs
    if touched & whole or (touched & _keyed_fields(items)) - known:
        return None
    if not all(key.inputs <= known or leaves(key) for key in items.keys.affected_by(touched)):
        return None
    clauses: list[Clause] = []
    assumptions: list[Condition[Any]] = []
    for edit in edits:
        if (found := direct(items, edit)) is None:
            return None
        clauses += found[0]
        assumptions += found[1]
    return clauses, assumptions


def reads_first(
    items: EntityItems,
    operation: str,
    sets: Collection[str] = (),
    adds: Collection[str] = (),
    leaves: Callable[[KeyDesign], bool] = lambda key: False,
    *,
    alone: bool = False,
) -> bool:
    """Whether a write reads its item first, given the fields that an update sets and adds to."""
    if operation == "delete":
        return Delete.must_read(items, gives_model=alone)
    if operation != "update":
        kinds: dict[str, type[Write]] = {"put": Put, "save": Save, "move": MoveItem}
        return kinds.get(operation, Write).must_read(items)

    def edit(action: str, name: str, operand: Wire, value: Any) -> Edit:
        return Edit(action, (name,), locate([items.entity], (name,)), Value(operand), value)

    edits = [edit("set", name, {"NULL": True}, None) for name in sets]
    edits += [edit("add", name, {"N": "1"}, UNKNOWN) for name in adds]
    return _completeness(items, edits, None) is None or _unseen(items, edits, leaves) is None


def _clauses(attributes: Mapping[str, Wire | None]) -> list[Clause]:
    return [
        Clause("REMOVE", (name,)) if wire is None else Clause("SET", (name,), Value(wire))
        for name, wire in attributes.items()
    ]
