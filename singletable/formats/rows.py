"""Any supported data file, as a stream of checked items for one design."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from singletable import limits
from singletable.codec.encryption import is_ciphertext
from singletable.codec.records import RecordField
from singletable.codec.wire import Item, Unstorable, item_size, path_text, same, value_size
from singletable.codec.wire_json import is_typed
from singletable.compiler.design import Design, EntityDesign, Identity
from singletable.compiler.findings import listed, nearest
from singletable.errors import FileProblem, InvalidFile, InvalidItem, InvalidKey, InvalidRequest
from singletable.formats.cells import Spelling
from singletable.formats.csv_file import CsvFile
from singletable.formats.draft import TableOutline
from singletable.formats.dynamodb_json import read_item
from singletable.formats.files import (
    LINE_CHARACTERS,
    RowPlace,
    is_empty,
    lines_of,
    open_text,
    opening,
    refusal,
)
from singletable.formats.json_text import BadJson, JsonReader, parse_json
from singletable.formats.plain_rows import (
    Converter,
    PlainRows,
    folded,
    from_cell,
    from_console_cell,
    from_json,
)
from singletable.formats.workbench import is_workbench, read_workbench, tables_in
from singletable.runtime import EntityItems, classify


class StoredRows:
    """Its methods raise Unstorable."""

    def __init__(self, design: Design, items: Mapping[str, EntityItems]) -> None:
        self._design = design
        self._items = items
        self._keys = design.key_attributes
        self._limits = design.key_limits

    def check_storable(self, item: Item) -> None:
        """What DynamoDB itself would refuse."""
        for name, _ in self._design.primary.attributes:
            if name not in item:
                raise Unstorable("the item lacks this attribute of the table's key", name)
        if (size := item_size(item) + self._design.local_bytes(item)) > limits.ITEM_BYTES:
            cause = f"the item takes {size:,} bytes, and DynamoDB allows {limits.ITEM_BYTES:,}"
            raise Unstorable(cause)
        for name, kind in self._keys.values():
            if name in item and kind not in item[name]:
                raise Unstorable(f'this key attribute has type "{kind}" in the table', name)
            if name in item and not 0 < value_size(item[name]) <= self._limits[name]:
                raise Unstorable(f"a key attribute takes 1 to {self._limits[name]:,} bytes", name)

    def declared(self, item: Item) -> Item:
        """An entity's item without the attributes that its model lacks. Any other stays whole."""
        entity = classify(self._design, item).entity
        if entity is None:
            return item
        names = entity.codec.record.attributes | self._items[entity.name].hidden
        return {name: wire for name, wire in item.items() if name in names}

    def entity_of(self, item: Item) -> EntityDesign | None:
        """The entity that reads the item; None for a guard, and for someone else's item."""
        try:
            entity = classify(self._design, item).entity_or_error()
            if entity is None:
                return None
            items = self._items[entity.name]
            key = items.keys.primary(_values(items, item))
        except ValidationError as error:
            reasons = items.codec.explain(error)
            raise Unstorable(f"this {items.label} is invalid: {reasons}") from None
        except (InvalidItem, InvalidKey) as error:
            raise Unstorable(str(error)) from None
        for name, wire in key.items():
            if not same(wire, item[name]):
                (content,) = wire.values()
                raise Unstorable(f"the fields of this {entity.label} give {content!r} here", name)
        return entity


def _values(items: EntityItems, item: Item) -> Mapping[str, Any]:
    """Without a keyring, an item with ciphertext is checked no further than its key."""
    decoder, fields = items.decoder, items.keys.fields
    sealed = [name for name in decoder.encrypted if name in item and "NULL" not in item[name]]
    if not decoder.cipher.has_keyring and any(is_ciphertext(item[name]) for name in sealed):
        if plain := [name for name in sealed if not is_ciphertext(item[name])]:
            raise Unstorable("the field is encrypted, and this is no ciphertext", plain[0])
        values = decoder.valid_values(item, fields)
        if invalid := [name for name in fields if name not in values]:
            raise Unstorable(f"this {items.label} has no valid {listed(invalid)}")
        return values
    readable = decoder.checked(decoder.opened(decoder.filled(item)))
    return dict(vars(items.codec.validate(decoder.values(readable))))


# With either of these, a Scan's reply is only a page of the table.
CONTINUATIONS = ("NextToken", "LastEvaluatedKey")
REPLY = {"Items", "Count", "ScannedCount", "ConsumedCapacity", "ResponseMetadata", *CONTINUATIONS}


class Reading(NamedTuple):
    """How to read a file, where it does not tell."""

    entity: str | None = None  # of every CSV or plain JSON row: its class name or stored name
    table: str | None = None  # which of a Workbench file's tables
    ignore: Collection[str] = ()  # columns, members or attributes to leave out
    spelling: Spelling = Spelling()
    as_is: bool = False  # take DynamoDB JSON that the model cannot read
    keyring: Any = None  # for encrypted fields
    ignore_others: bool = False  # leave out whatever is no field of the row's entity
    encrypts: bool = True  # if not, an encrypted field's value stays Plaintext, which none can send


class Row(NamedTuple):
    line: int | None
    item: Item
    entity: EntityDesign | None  # None: a guard, or an item that the model does not read
    verbatim: bool  # the file held the item itself, not a model's fields
    said: str | None = None  # what a row of fields states: the same each time that it is read


def distinct_rows(
    design: Design, files: Iterable[Path], reading: Reading | None = None
) -> Iterator[tuple[RowPlace, Row]]:
    """The rows of a sample. Raises InvalidFile at the first that is bad, or repeats a key."""
    seen: dict[Identity, RowPlace] = {}
    for file in files:
        for row in read_rows(design, file, reading):
            if isinstance(row, FileProblem):
                raise InvalidFile([row])
            place = RowPlace(file, row.line)
            if (first := seen.setdefault(design.identity(row.item), place)) is not place:
                raise InvalidFile([place.repeats(first, design.key_of(row.item))])
            yield place, row


def read_rows(
    design: Design, path: Path, reading: Reading | None = None
) -> Iterator[Row | FileProblem]:
    """Goes on after a bad row. Raises InvalidFile where the rest cannot be read."""
    reader = _RowSource(design, path, reading or Reading())
    start = opening(path)
    if is_empty(path):
        raise refusal(path, "it is empty: whatever wrote it failed, or had nothing to write")
    if not start:
        return iter(())
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    is_json = start[0] in "[{" or not suffixes.isdisjoint({".json", ".jsonl", ".ndjson"})
    return reader.json() if is_json and suffixes.isdisjoint({".csv", ".tsv"}) else reader.csv()


class _RowSource:
    def __init__(self, design: Design, path: Path, reading: Reading) -> None:
        self.design = design
        self.path = path
        self.reading = reading
        self.ignored = {folded(column) for column in reading.ignore}
        items = {
            name: EntityItems(design, entity, reading.keyring)
            for name, entity in design.entities.items()
        }
        entity = named_entity(design, reading.entity) if reading.entity else None
        self.plain = PlainRows(
            design, items, entity, ignore_others=reading.ignore_others, encrypts=reading.encrypts
        )
        self.stored = StoredRows(design, items)

    def csv(self) -> Iterator[Row | FileProblem]:
        plain, entities = self.plain, self.plain.candidates
        expected = (
            f"the fields of {entities[0].label}: {listed(entities[0].codec.fields)}"
            if len(entities) == 1
            else "an entity's fields"
        )

        def is_field(name: str) -> bool:
            return any(plain.role(each.name, name) for each in entities)

        def is_read(name: str) -> bool:
            is_other = self.reading.ignore_others and not is_field(name)
            return not is_other and folded(name) not in self.ignored

        file = CsvFile(self.path, is_field, expected)
        file.refuse_repeated(is_read)
        columns = tuple(self._kept(dict.fromkeys(file.columns)))
        if len(entities) == 1 or not plain.tells_entity(columns):
            try:
                entities = plain.candidates = [plain.entity_for(columns)]
                self._check_header(entities[0], columns)
            except Unstorable as fault:
                raise InvalidFile([self._problem(file.line, fault)]) from None
        roles = [(column, plain.role(each.name, column)) for column in columns for each in entities]
        numeric = [
            c for c, role in roles if isinstance(role, RecordField) and "N" in role.shape.tags
        ]
        spelling = self.reading.spelling._replace(
            point_is_decimal=cache(partial(file.point_is_decimal, numeric))
        )
        is_console = plain.is_console_export(file.columns, quoted=file.quotes_every_name)
        convert = from_console_cell if is_console else from_cell
        for line, cells in file.rows_above():
            if isinstance(self._attempt(line, self._plain, cells, spelling, convert), Row):
                cause = f"this reads as a row, but it stands above the header on line {file.line}"
                yield FileProblem(self.path, line, None, f"{cause}; move it below, or remove it")
        for row in file.rows():
            if isinstance(row, FileProblem):
                yield row
            else:
                yield self._attempt(row[0], self._plain, row[1], spelling, convert)

    def _check_header(self, entity: EntityDesign, columns: tuple[str, ...]) -> None:
        roles = {column: self.plain.role(entity.name, column) for column in columns}
        self.plain.refuse_unknown(entity, columns)
        fields = entity.codec.fields.values()
        lacking = [f.name for f in fields if f.required and f not in roles.values()]
        lacking = [name for name in lacking if name != entity.version]
        if lacking and not any(role in self.design.key_attributes for role in roles.values()):
            raise Unstorable(f"the header lacks {listed(lacking)}, which {entity.label} requires")

    def json(self) -> Iterator[Row | FileProblem]:
        if self._has_an_item_on_each_line():
            for number, line in enumerate(lines_of(self.path), 1):
                if not line.isspace():
                    yield self._attempt(number, self._line, line)
            return
        with open_text(self.path) as text:
            yield from self._documents(JsonReader(self.path, text))

    def _documents(self, reader: JsonReader) -> Iterator[Row | FileProblem]:
        page: dict[str, Any] = {}
        while start := reader.peek():
            if start == "[":
                yield from self._values(reader.elements())
            elif (document := reader.document()) is None:
                if (members := (yield from self._long_object(reader))) is None:
                    return (yield from self._workbench(read_workbench(self.path)))
                page = members
            elif is_workbench(document.value):
                yield from self._workbench(tables_in(document))
            elif (route := _list_in(document.value)) is not None:
                yield from self._values(document.elements(*route))
                page = document.value
            else:
                yield self._attempt(document.line, self._value, document.value)
        if name := next(filter(page.get, CONTINUATIONS), None):
            cause = (
                f"it ends with a {name}, so it holds only part of a scan; scan again without a "
                f"limit, or append the remaining pages. To take just this part, remove the {name}"
            )
            yield FileProblem(self.path, None, None, cause)

    def _long_object(
        self, reader: JsonReader
    ) -> Generator[Row | FileProblem, None, dict[str, Any] | None]:
        """The rows in its list. Gives its members without them, or None for a Workbench model."""
        line, members = reader.line, dict[str, Any]()
        for name in reader.names() if reader.peek() == "{" else ():
            if name == "DataModel":
                return None
            if reader.peek() == "[" and _list_in(members | {name: []}) == (name,):
                members[name] = []
                yield from self._values(reader.elements())
            else:
                members[name] = reader.value()[1]
            if len(members) > len(REPLY):
                raise reader.too_long(line)
        if _list_in(members) is None:
            raise reader.too_long(line)
        return members

    def _values(self, values: Iterable[tuple[int, Any]]) -> Iterator[Row | FileProblem]:
        return (self._attempt(line, self._value, value) for line, value in values)

    def _has_an_item_on_each_line(self) -> bool:
        with open_text(self.path) as text:
            lines = iter(lambda: text.readline(LINE_CHARACTERS), "")
            first = next(line for line in lines if not line.isspace())
        try:
            value = parse_json(first)
        except BadJson:
            return False
        return not is_workbench(value) and _list_in(value) is None

    def _workbench(self, found: Iterable[TableOutline]) -> Iterator[Row | FileProblem]:
        tables = {table.name: table for table in found}
        name = self.reading.table or (self.design.name if len(tables) > 1 else next(iter(tables)))
        if name not in tables:
            cause = f'it has no table "{name}"; choose from {listed(tables)} with --from-table'
            raise refusal(self.path, cause)
        yield from tables[name].bad_samples
        for sample in tables[name].samples:
            yield self._attempt(sample.line, self._stored, sample.item)

    def _attempt(
        self, line: int | None, read: Callable[..., Row], *given: Any
    ) -> Row | FileProblem:
        try:
            return read(line, *given)
        except Unstorable as fault:
            return self._problem(line, fault)

    def _problem(self, line: int | None, fault: Unstorable) -> FileProblem:
        return FileProblem(self.path, line, path_text(fault.path) or None, fault.reason)

    def _line(self, line: int, text: str) -> Row:
        try:
            return self._value(line, parse_json(text.rstrip()))
        except BadJson as fault:
            raise Unstorable(fault.cause) from None

    def _value(self, line: int, value: Any) -> Row:
        if not isinstance(value, dict) or not value:
            raise Unstorable("a row is a JSON object with members")
        for wrapper in ("PutRequest", "Item"):
            if len(value) == 1 and isinstance(value.get(wrapper), dict):
                value = value[wrapper]
        key = value.get(self.design.partition_name)
        if is_typed(key) or all(map(is_typed, value.values())):
            return self._stored(line, read_item(value))
        return self._plain(line, value, self.reading.spelling, from_json)

    def _stored(self, line: int | None, item: Item) -> Row:
        self.stored.check_storable(item := self._kept(item))
        if self.reading.ignore_others:
            item = self.stored.declared(item)
        try:
            return Row(line, item, self.stored.entity_of(item), True)
        except Unstorable as fault:
            if self.reading.as_is:
                return Row(line, item, None, True)
            raise Unstorable(f"{fault.reason} (--as-is takes it anyway)", *fault.path) from None

    def _plain(self, line: int, row: dict[str, Any], spelling: Spelling, convert: Converter) -> Row:
        entity, item, said = self.plain.item(self._kept(row), spelling, convert)
        return Row(line, item, entity, False, said)

    def _kept(self, row: dict[str, Any]) -> dict[str, Any]:
        if not self.ignored:
            return row
        return {
            column: value for column, value in row.items() if folded(column) not in self.ignored
        }


def _list_in(value: Any) -> tuple[str, ...] | None:
    """Where the rows are in an array, a Scan's reply or a BatchWriteItem request."""
    if isinstance(value, list):
        return ()
    if not isinstance(value, dict):
        return None
    if isinstance(value.get("Items"), list) and value.keys() <= REPLY:
        return ("Items",)
    if len(value) == 1:
        ((name, members),) = value.items()
        if isinstance(members, list) and all(isinstance(member, dict) for member in members):
            return (name,)
    return None


def named_entity(design: Design, name: str) -> EntityDesign:
    entities = design.entities.values()
    exact = [each for each in entities if name in (each.label, each.name)]
    found = exact or [e for e in entities if folded(name) in (folded(e.label), folded(e.name))]
    if not found:
        labels = [each.label for each in entities]
        raise InvalidRequest(f'there is no entity "{name}". {nearest(name, labels)}')
    return found[0]
