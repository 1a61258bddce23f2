"""What must hold after every step. Each check raises AssertionError with the reason first."""

from functools import partial
from pprint import pformat

from singletable import OutcomeUnknown
from tests.runtime.machine import formats
from tests.runtime.machine.formats import value_at
from tests.runtime.machine.models import fields_in
from tests.runtime.machine.oracle import Call, NewVersion, key_of
from tests.runtime.machine.writes import arguments

OTHER_PROGRAMS = "their_note"  # the attribute that another program adds


def only_named_attributes(model, stored):
    """Expired items too."""
    for place, item in stored.items():
        unnamed = item.keys() - formats.named_attributes(model, item) - {OTHER_PROGRAMS}
        assert not unnamed, f"an item holds {sorted(unnamed)}, which no format names\n{place}"


def some_order_explains(oracle, live, own, others, late, returned_early):
    """Some order of the calls must give what each reported, and exactly the live items and guards.

    Moves the oracle on, and gives the calls that took effect in every such order. `others` keep
    their order, `late` are earlier calls in doubt, and `returned_early` only help to name a fault.
    """
    reported = [
        (key_of(call.ops[0].entity, values), values["version"])
        for call in own + others
        for values in (call.saw, call.result)
        if isinstance(values, dict) and "version" in values
    ]
    oracle.known_versions |= {version for _, version in reported}
    endings = list(_endings_shown(oracle, live, own + late, others))
    assert endings, _diagnosis(oracle, live, own, others, late, returned_early)

    oracle.state = endings[0][0]
    versions = [(key, record.values.get("version")) for key, record in oracle.state.items()]
    for key, version in reported + versions:
        if version is not None and version not in oracle.versions[key]:
            oracle.versions[key].append(version)
            oracle.known_versions.add(version)
    if oracle.abandoned:
        oracle.abandoned &= live.keys() - _items(oracle, oracle.state).keys()
    return [call for call in own if all(any(call is c for c in applied) for _, applied in endings)]


def _endings_shown(oracle, live, unordered, ordered):
    judged = []  # many orders end in one state
    for state, applied in oracle.endings(oracle.state, unordered, ordered):
        if (verdict := next((each for each in judged if each[0] == state), None)) is None:
            shown = _with_versions(oracle, state, live)
            verdict = state, shown, not _difference(oracle, shown, live)
            judged.append(verdict)
        if verdict[2]:
            yield verdict[1], applied


def _diagnosis(oracle, live, own, others, late, returned_early):
    """Tries whether breaking one promise would explain the table."""
    suspects = {
        "a write was applied twice": own,
        "a write landed after its call had returned": returned_early,
    }
    for reason, calls in suspects.items():
        again = [Call(call.ops, OutcomeUnknown()) for call in calls[-3:]]
        if again and any(_endings_shown(oracle, live, own + late + again, others)):
            return reason
    states = [state for state, _ in oracle.endings(oracle.state, own + late, others)]
    if not states:
        return f"no order of the calls gives what they reported\nfrom {pformat(oracle.state)}"
    differences = (_difference(oracle, _with_versions(oracle, s, live), live) for s in states)
    nearest = pformat(min(differences, key=len))
    return f"the table is not what the calls should leave\n(wanted, stored): {nearest}"


def _with_versions(oracle, state, live):
    """The state, with the versions that the table shows for its new items."""
    shown = dict(state)
    for key, record in state.items():
        if isinstance(record.values.get("version"), NewVersion):
            item = live.get(formats.place_of(oracle.model, key[0], record.values), {})
            version = int(item.get("version", {}).get("N", 0))
            shown[key] = oracle.with_version(key, record, version)
    return shown


def _items(oracle, state):
    items = {}
    for key, record in state.items():
        items |= formats.items_of(oracle.model, key[0], record)
    return items


def _difference(oracle, state, live):
    """For each attribute that differs, what the state would have and what is stored."""
    expected, found = _items(oracle, state), {}
    for place in expected.keys() | (live.keys() - oracle.abandoned):
        wanted, stored = expected.get(place, {}), live.get(place, {})
        for name in () if wanted == stored else {*wanted, *stored}:
            if wanted.get(name) != stored.get(name):
                found[*place, name] = wanted.get(name), stored.get(name)
    return found


def encrypted_anew(model, op, before, after):
    """For a save, so that saving every item moves a table to a new key."""
    place = formats.place_of(model, op.entity, op.values)
    if ciphertext := after[place].get("secret"):
        assert ciphertext != before[place].get("secret"), "a save kept the old ciphertext"


def reads_of(oracle, changed):
    """A check, which takes a Database, of each read whose answer the step may have changed.

    `changed` has each record that the step changed, before and after, with its entity.
    """
    patterns, lookups, members = {}, {}, {}
    for entity, record in changed:
        for index, key in entity.keys.items():
            by = tuple((path, value_at(record.values, path)) for path in key.by)
            if all(value is not None for _, value in by):
                patterns[entity, index, by] = None
        for member in sorted(formats.member_keys(entity, record.values)):
            *plain, listing = entity.members.by
            by = (*((name, record.values[name]) for name in plain), (listing, member))
            members[entity, "each", by] = None
        for name, rule in entity.unique.items():
            by = tuple((path, record.values[path]) for path in fields_in(rule.template))
            # A guard with attributes of its own names no owner to find.
            if all(value is not None for _, value in by) and not rule.attributes:
                lookups[entity, name, by] = None
    return [
        partial(check, oracle, entity, name, dict(by))
        for check, reads in (
            (_pattern_is_right, patterns),
            (_get_by_is_right, lookups),
            (_each_is_right, members),
        )
        for entity, name, by in reads
    ]


def scan_is_right(oracle, db):
    for entity in oracle.model.entities:
        expected = [each.values for key, each in oracle.state.items() if key[0] is entity]
        _same_items(f"a scan of {entity} is wrong", entity, db[entity.cls].scan(), expected)


def _pattern_is_right(oracle, entity, index, by, db):
    key, expected = entity.keys[index], oracle.answer(entity, index, by)
    query = db.query(f"{entity.name}_{index}", **arguments(by))
    reason = f"the pattern on {index} is wrong for {by}"
    found = _same_items(reason, entity, query.all(), expected)
    order = [(values | entity.computed_from(values))[key.range] for values in found]
    # A key that ends before an optional field sorts first.
    assert order == sorted(order, key=lambda each: (each is not None, each)), f"{reason}\n{order}"
    if None in order:
        bound = entity.fields[key.range].values[1]
        expected = [each for each in expected if each[key.range] and each[key.range] < bound]
        _same_items(f"{reason} below {bound}", entity, query.lt(bound).all(), expected)


def _each_is_right(oracle, entity, name, by, db):
    query, reason = db.query(f"{entity.name}_{name}", **by), f"each(...) is wrong for {by}"
    found = _same_items(reason, entity, query.all(), oracle.owners(entity, by))
    order = [values[entity.members.range] for values in found]
    assert (order, query.count()) == (sorted(order), len(found)), reason


def _get_by_is_right(oracle, entity, name, by, db):
    rule = entity.unique[name]
    text = formats.key_text(entity, rule.template, by)
    expected = [
        record.values
        for key, record in oracle.state.items()
        if key[0] is entity
        and formats.meets(record.values, rule.when)
        and formats.key_text(entity, rule.template, record.values) == text
    ]
    found = db[entity.cls].get_by(name, **by)
    _same_items(f"get_by is wrong for {by}", entity, [found] if found else [], expected)


def _same_items(reason, entity, models, expected):
    found = [model.model_dump(exclude=set(entity.computed)) for model in models]
    got, wanted = (sorted(each, key=lambda v: key_of(entity, v)[1:]) for each in (found, expected))
    assert got == wanted, f"{reason}\ngot {pformat(got)}\nwanted {pformat(wanted)}"
    return found
