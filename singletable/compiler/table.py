"""Compiles the table itself: its key, its indexes, and how it is to be run."""

import re
from collections.abc import Iterable, Iterator
from typing import get_args

from singletable import limits
from singletable.compiler.design import IndexDesign
from singletable.compiler.findings import Findings
from singletable.schema.arguments import Location
from singletable.schema.keys import Attribute, Index, Provisioned
from singletable.schema.table import Settings, StreamView, Table


def check_name(kind: str, name: str, at: Location, findings: Findings) -> None:
    if not isinstance(name, str) or not re.fullmatch(limits.NAME, name):
        findings.error(
            "invalid-name",
            at,
            f"{name!r} cannot name {kind}",
            "DynamoDB takes 3 to 255 characters of A-Z, a-z, 0-9, '_', '.' and '-'.",
            "Rename it.",
        )


def compile_indexes(table: Table, findings: Findings) -> tuple[IndexDesign, dict[str, IndexDesign]]:
    partition, sort = _attributes([table.pk]), _attributes([] if table.sk is None else [table.sk])
    primary = IndexDesign(None, partition, sort, "ALL", (), False, None, table.location)
    indexes: dict[str, IndexDesign] = {}
    for declared in table.indexes:
        index = _index(table, primary, declared)
        check_name("an index", index.label, index.location, findings)
        if index.label in indexes:
            _invalid(index, findings, "Its name is used twice.", "Remove or rename one.")
        indexes[index.label] = index
    for index in (primary, *indexes.values()):
        _check_keys(index, primary, findings)
        _check_projection(index, findings)
    _check_attribute_use(table, [primary, *indexes.values()], findings)
    _check_counts(table, list(indexes.values()), findings)
    return primary, indexes


def _attributes(declared: Iterable[str | Attribute]) -> tuple[Attribute, ...]:
    return tuple(each if isinstance(each, Attribute) else Attribute(each) for each in declared)


def _index(table: Table, primary: IndexDesign, declared: str | Index) -> IndexDesign:
    index = declared if isinstance(declared, Index) else Index(declared)
    default_partition = primary.partition if index.local else _attributes([f"{index.name}_pk"])
    named = isinstance(index.projection, str)
    return IndexDesign(
        index.name,
        _attributes(index.pk) or default_partition,
        () if index.sk is None else _attributes(index.sk or [f"{index.name}_sk"]),
        index.projection if named else "INCLUDE" if index.projection else "KEYS_ONLY",  # type: ignore[arg-type]
        () if named else tuple(dict.fromkeys(index.projection)),
        index.local,
        index.capacity or (None if index.local else table.settings.capacity),
        index.location if index is declared else table.location,
    )


def _invalid(index: IndexDesign, findings: Findings, reason: str, fix: str) -> None:
    subject = f'index "{index.name}"' if index.name else "the table's key"
    findings.error("invalid-index", index.location, f"DynamoDB would refuse {subject}", reason, fix)


def _check_keys(index: IndexDesign, primary: IndexDesign, findings: Findings) -> None:
    most = limits.ATTRIBUTES_PER_KEY if index.is_global else 1
    if not 1 <= len(index.partition) <= most or len(index.sort) > most:
        reason = "A key has one attribute; a global index's may have up to four."
        _invalid(index, findings, reason, "Join the fields in one attribute's template.")
    names = [attribute.name for attribute in index.attributes]
    if len(set(names)) < len(names):
        _invalid(index, findings, "It uses one attribute twice.", "Give each its own name.")
    for name, kind in index.attributes:
        if not isinstance(name, str) or not 1 <= len(name.encode()) <= limits.KEY_NAME_BYTES:
            reason = f"The key attribute {name!r} is not a name of 1 to 255 bytes."
            _invalid(index, findings, reason, "Rename it.")
        if kind not in ("S", "N", "B"):
            reason = f'"{name}" has type {kind!r}.'
            _invalid(index, findings, reason, 'Use "S", "N" or "B".')
    if index.local and not (index.partition == primary.partition and index.sort and primary.sort):
        _invalid(
            index,
            findings,
            "A local index has the table's partition key, and both have a sort key.",
            "Leave out pk= and give sk=, or drop local=True.",
        )


def _check_projection(index: IndexDesign, findings: Findings) -> None:
    fix = 'Use "ALL", "KEYS_ONLY" or a list of up to 20 attribute names.'
    if index.projection not in ("ALL", "KEYS_ONLY") and not index.included:
        _invalid(index, findings, f"{index.projection!r} is not a projection.", fix)
    if len(index.included) > limits.PROJECTED_PER_INDEX:
        _invalid(index, findings, f"It projects {len(index.included)} attributes.", fix)
    if not all(index.included):
        _invalid(index, findings, "Its projection lists an empty name.", fix)


def _check_attribute_use(table: Table, indexes: list[IndexDesign], findings: Findings) -> None:
    types = {table.type_attribute: "S"}
    for index in indexes:
        for name, kind in index.attributes:
            if types.setdefault(name, kind) != kind:
                reason = f'"{name}" has type {kind} here and {types[name]} elsewhere.'
                _invalid(index, findings, reason, "Give it one type, or use another attribute.")
    if table.ttl_attribute is not None and table.ttl_attribute in types:
        findings.error(
            "reserved-attribute",
            table.location,
            f'the TTL attribute "{table.ttl_attribute}" has another job too',
            "It is also a key attribute or the type attribute.",
            "Give ttl_attribute a name of its own.",
        )


def _check_counts(table: Table, indexes: list[IndexDesign], findings: Findings) -> None:
    local = sum(index.local for index in indexes)
    projected = sum(len(index.included) for index in indexes)
    for count, most, what, fix in (
        (len(indexes) - local, limits.GLOBAL_INDEXES, "global indexes", "Overload fewer of them."),
        (local, limits.LOCAL_INDEXES, "local indexes", "Make some of them global."),
        (projected, limits.PROJECTED_PER_TABLE, "projected attributes", 'Project "ALL" in some.'),
    ):
        if count > most:
            summary = f'table "{table.name}" has {count} {what}'
            findings.error("limit", table.location, summary, f"DynamoDB allows {most}.", fix)


REGION = r"[a-z]{2,4}(-[a-z]+)+-[0-9]+"


def compile_settings(table: Table, findings: Findings) -> Settings:
    """The table's settings, with the stream that its replicas need."""
    settings = table.settings
    faults = (*_naming_faults(table), *_capacity_faults(table), *_hosting_faults(settings))
    for name, reason, fix in faults:
        summary = f'table "{table.name}" has an unusable {name}'
        findings.error("invalid-setting", table.location, summary, reason, fix)
    return settings._replace(stream="NEW_AND_OLD_IMAGES") if settings.replicas else settings


SettingFaults = Iterator[tuple[str, str, str]]  # each a setting's name, the reason and the fix


def _naming_faults(table: Table) -> SettingFaults:
    for name in ("type_attribute", "ttl_attribute"):
        if getattr(table, name) == "":
            yield name, "An attribute's name cannot be empty.", "Give a name, or None."
    if table.settings.stream not in (None, *get_args(StreamView)):
        reason = f"{table.settings.stream!r} is not a stream view type."
        yield "stream", reason, f"Use one of {', '.join(get_args(StreamView))}."


def _capacity_faults(table: Table) -> SettingFaults:
    own = table.settings.capacity
    indexes = [index for index in table.indexes if isinstance(index, Index) and index.capacity]
    for capacity in (own, *(index.capacity for index in indexes)):
        if capacity is not None and not _is_capacity(capacity):
            reason = f"{capacity!r} is not a whole number of read and write units, each 1 or more."
            yield "capacity", reason, "Write Provisioned(read=5, write=5)."
    for index in indexes:
        if index.local or own is None:
            reason = f'Only a global index of a provisioned table has its own; "{index.name}" not.'
            yield "capacity", reason, "Remove the index's capacity=."


def _hosting_faults(settings: Settings) -> SettingFaults:
    replicas, arn = settings.replicas, settings.kms_key_arn
    if len(set(replicas)) < len(replicas) or not all(re.fullmatch(REGION, r) for r in replicas):
        reason = f"{list(replicas)!r} is not a list of different regions."
        yield "replicas", reason, 'Write replicas=["eu-west-1"].'
    if replicas and settings.stream not in (None, "NEW_AND_OLD_IMAGES"):
        yield "stream", "Replicas need NEW_AND_OLD_IMAGES.", "Remove stream=."
    if replicas and settings.capacity:
        yield "capacity", "A table with replicas cannot have fixed capacity.", "Remove capacity=."
    if arn is not None and not re.fullmatch(limits.KMS_KEY_ARN, arn):
        reason = "An IAM policy cannot name a key by its alias or its id alone."
        yield "kms_key_arn", reason, "Give arn:aws:kms:REGION:ACCOUNT:key/ID."
    if len(settings.tags) > limits.TAGS or not all(map(_is_tag, settings.tags.items())):
        reason = "There are at most 50, with keys of 1-128 and values of 0-256 characters."
        yield "tags", reason, "Shorten or remove some."


def _is_capacity(capacity: object) -> bool:
    return isinstance(capacity, Provisioned) and all(type(n) is int and n > 0 for n in capacity)


def _is_tag(tag: tuple[str, str]) -> bool:
    key, value = tag
    return 1 <= len(key) <= 128 and len(value) <= 256
