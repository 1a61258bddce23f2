"""Straight-line Python for one record's conversions, generated once.

Each function gives what the record's shape gives for ordinary values. On anything else it raises,
and the caller goes through the shape, which is slower and knows what to say.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import UTC
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any, NamedTuple, NoReturn

from singletable.codec import scalars
from singletable.codec.containers import ListShape, MapShape
from singletable.codec.records import Record
from singletable.codec.shape import Shape
from singletable.codec.unions import Nullable
from singletable.codec.wire import Item, as_returned, number_text

Decoder = Callable[[Item], dict[str, Any]]
Encoder = Callable[[Any], Item]
Serialiser = Callable[[Any], str]
ReadBack = Callable[[Any], dict[str, Any]]
Comparison = Callable[[Any, Any], bool]


class _Module:
    """The source and names of generated functions. Users' text enters only through repr()."""

    def __init__(self, *, trims: bool = False, exact: bool = False) -> None:
        self.trims = trims  # numbers are read as DynamoDB returns them
        self.exact = exact  # an enum's value cannot stand for its member
        self.names: dict[str, Any] = {}
        self.lines: list[str] = []
        self.functions: dict[Hashable, str] = {}

    def name(self, value: object) -> str:
        name = f"_{len(self.names)}"
        self.names[name] = value
        return name

    def declare(self, subject: Hashable) -> str:
        self.functions[subject] = self.name(None)
        return self.functions[subject]

    def load(self, function: str) -> Any:
        exec(compile("\n".join(self.lines), "<singletable codec>", "exec"), self.names)
        return self.names[function]


def build_decoder(
    record: Record, in_keys: Mapping[str, Sequence[str]], *, trims: bool = False
) -> Decoder:
    """`in_keys` names, for a field, attributes whose presence means it must not be defaulted.

    If it `trims`, it reads an item that we encoded as DynamoDB would return that.
    """
    module = _Module(trims=trims)
    decoder: Decoder = module.load(_decoder(module, record, in_keys))
    return decoder


def _decoder(module: _Module, record: Record, in_keys: Mapping[str, Sequence[str]]) -> str:
    if record.has_extras:
        decode = _whole_decoder(module, record)
        return module.name(lambda item: decode({"M": item}))
    function = module.name(None) if in_keys else module.declare(record)
    required, optional = [], []
    for field in record.fields.values():
        value = _decoded(module, field.shape, f"item[{field.attribute!r}]", 0)
        if field.required:
            required.append(f"{field.name!r}: {value}")
        else:
            attributes = (field.attribute, *in_keys.get(field.name, ()))
            test = " or ".join(f"{attribute!r} in item" for attribute in attributes)
            optional.append(f" if {test}: values[{field.name!r}] = {value}")
    module.lines += [
        f"def {function}(item):",
        f" values = {{{', '.join(required)}}}",
        *optional,
        " return values",
    ]
    return function


def _decoded(module: _Module, shape: Shape, wire: str, depth: int) -> str:
    if shape is scalars.TEXT:
        return f"{wire}['S']"
    if shape is scalars.BOOLEAN:
        return f"{wire}['BOOL']"
    if shape is scalars.INTEGER:
        return f"int({wire}['N'])"
    if isinstance(shape, scalars.Number):
        read = f"{module.name(shape.read)}({wire}['N'])"
        is_trimmed = module.trims and shape is scalars.DECIMAL
        return f"{module.name(_as_returned)}({read})" if is_trimmed else read
    if isinstance(shape, scalars.Textual):
        return f"{module.name(shape.read)}({wire}['S'])"
    if _is_text_choice(shape):
        return f"{module.name(shape.by_value)}[{wire}['S']]"
    if isinstance(shape, Nullable):
        return f"(None if 'NULL' in {wire} else {_decoded(module, shape.inner, wire, depth)})"
    if isinstance(shape, Record):
        return f"{module.functions.get(shape) or _decoder(module, shape, {})}({wire}['M'])"
    if isinstance(shape, ListShape) and shape.build is list:
        member = _decoded(module, shape.member, f"m{depth}", depth + 1)
        return f"[{member} for m{depth} in {wire}['L']]"
    if isinstance(shape, MapShape) and shape.key is scalars.TEXT:
        member = _decoded(module, shape.member, f"m{depth}", depth + 1)
        return f"{{k{depth}: {member} for k{depth}, m{depth} in {wire}['M'].items()}}"
    return f"{module.name(_whole_decoder(module, shape))}({wire})"


def _whole_decoder(module: _Module, shape: Shape) -> Callable[[Any], Any]:
    return (lambda wire: shape.decode(as_returned(wire))) if module.trims else shape.decode


def _as_returned(number: Decimal) -> Decimal:
    text = str(number)
    is_trim = text[-1] != "0" and "E" not in text and "e" not in text
    return number if is_trim else Decimal(as_returned({"N": number_text(number)})["N"])


class _Scalar(NamedTuple):
    """Source for a stored scalar's `content`, which is right where its `test` holds."""

    tag: str
    content: str
    test: str


def _scalar(module: _Module, shape: Shape, value: str) -> _Scalar | None:
    """None for a shape that has no straight line."""
    if _is_text_choice(shape):
        texts = {(type(option), option): text for text, option in shape.by_value.items()}
        texts |= {} if module.exact else {(str, text): text for text in shape.by_value}
        return _Scalar("S", f"{module.name(texts)}[type({value}), {value}]", "True")
    test = f"type({value}) is {module.name(shape.annotation)}"
    if shape is scalars.TEXT:
        return _Scalar("S", value, test)
    if shape is scalars.BOOLEAN:
        return _Scalar("BOOL", value, test)
    if shape is scalars.INTEGER:
        return _Scalar("N", f"f'{{{value}}}'", f"{test} and -{10**18} < {value} < {10**18}")
    if isinstance(shape, scalars.Number):
        return _Scalar("N", f"{module.name(_short_number_text)}({value})", test)
    if isinstance(shape, scalars.Textual):
        return _Scalar("S", f"{module.name(shape.write)}({value})", test)
    return None


def _is_text_choice(shape: Shape) -> bool:
    return isinstance(shape, scalars.Choice) and shape.inner is scalars.TEXT


def is_plain_scalar(shape: Shape) -> bool:
    """Whether it is one value that cannot be changed in place, and is stored in no form."""
    return _scalar(_Module(), shape, "value") is not None


def build_encoder(record: Record) -> Encoder:
    """From a model to the attributes of its fields."""
    module = _Module()
    encoder: Encoder = module.load(_encoder(module, record))
    return encoder


def _encoder(module: _Module, record: Record) -> str:
    if record.has_extras or not record.is_model:
        return module.name(record.encode_fields)
    function = module.declare(record)
    always, sometimes = [], []
    for position, field in enumerate(record.fields.values()):
        value, target = f"v{position}", f"item[{field.attribute!r}]"
        if field.omits_empty:
            wire = f"{module.name(field.encode)}({value})"
            sometimes.append(f" if (wire := {wire}) is not None: {target} = wire")
        elif field.omits_none:
            wire = _encoded(module, field.shape.present, value, 0)
            sometimes.append(f" if {value} is not None: {target} = {wire}")
        else:
            always.append(f"{field.attribute!r}: {_encoded(module, field.shape, value, 0)}")
    module.lines += [
        *_opening(function, record),
        f" item = {{{', '.join(always)}}}",
        *sometimes,
        " return item",
    ]
    return function


def _opening(function: str, record: Record) -> list[str]:
    """Of a function of a model, whose fields become v0, v1 and so on."""
    taken = (f" v{position} = values[{name!r}]" for position, name in enumerate(record.fields))
    return [f"def {function}(model):", " values = model.__dict__", *taken]


def _encoded(module: _Module, shape: Shape, value: str, depth: int) -> str:
    other = f"{module.name(shape.encode)}({value})"
    if scalar := _scalar(module, shape, value):
        wire, test = f"{{{scalar.tag!r}: {scalar.content}}}", scalar.test
    elif isinstance(shape, Record) and shape.is_model:
        wire = f"{{'M': {module.functions.get(shape) or _encoder(module, shape)}({value})}}"
        test = f"type({value}) is {module.name(shape.annotation)}"
    elif isinstance(shape, ListShape):
        member = _encoded(module, shape.member, f"m{depth}", depth + 1)
        wire, test = f"{{'L': [{member} for m{depth} in {value}]}}", f"type({value}) is list"
    elif isinstance(shape, Nullable):
        inner = _encoded(module, shape.inner, value, depth)
        return f"({{'NULL': True}} if {value} is None else {inner})"
    else:
        return other
    return f"({wire} if {test} else {other})"


def can_serialise(record: Record) -> bool:
    """Whether it holds only plain scalars, and lists and models of such, to a bounded depth."""

    def is_covered(shape: Shape) -> bool:
        if isinstance(shape, Record):
            return shape.is_model and not any(f.omits_empty for f in shape.fields.values())
        is_list = isinstance(shape, ListShape) and shape.build is list
        return is_list or isinstance(shape, Nullable) or is_plain_scalar(shape)

    return record.is_shallow and all(map(is_covered, record.walk()))


def build_serialiser(record: Record, *, exact: bool) -> Serialiser:
    """From a model to the JSON of its attributes, each with a comma after it.

    It takes only values of the very types that are declared. Those are sure to be decoded equal.
    """
    module = _Module(exact=exact)
    serialiser: Serialiser = module.load(_serialiser(module, record, keeps_comma=True))
    return serialiser


def _serialiser(module: _Module, record: Record, *, keeps_comma: bool = False) -> str:
    function = module.declare(record)
    layouts, arguments, sometimes = "", "", []
    for position, field in enumerate(record.fields.values()):
        value, shape = f"v{position}", field.shape.present if field.omits_none else field.shape
        layout, argument = _serialised(module, shape, value, 0)
        layout = f"{encode_basestring(field.attribute).replace('%', '%%')}:{layout},"
        if field.omits_none:
            sometimes.append(f" if {value} is not None: text += {layout!r} % ({argument},)")
        else:
            layouts, arguments = layouts + layout, f"{arguments}{argument}, "
    module.lines += [
        *_opening(function, record),
        f" text = {layouts!r} % ({arguments})",
        *sometimes,
        " return text" if keeps_comma else " return text[:-1]",
    ]
    return function


def _serialised(module: _Module, shape: Shape, value: str, depth: int) -> tuple[str, str]:
    """A format with one %s, and the source of what fills that."""
    if isinstance(shape, Nullable):
        layout, inner = _serialised(module, shape.inner, value, depth)
        return "%s", f"""('{{"NULL":true}}' if {value} is None else {layout!r} % ({inner},))"""
    if scalar := _scalar(module, shape, value):
        tag, content, test = scalar
        layout = f'{{"{tag}":%s}}' if tag != "N" else '{"N":"%s"}'
        if tag == "S":
            content = f"{module.name(encode_basestring)}({content})"
        elif tag == "BOOL":
            content = f"('true' if {content} else 'false')"
    elif isinstance(shape, ListShape):
        each, member = _serialised(module, shape.member, f"m{depth}", depth + 1)
        content = f"','.join([{each!r} % ({member},) for m{depth} in {value}])"
        layout, test = '{"L":[%s]}', f"type({value}) is list"
    else:
        assert isinstance(shape, Record)
        content = f"{module.functions.get(shape) or _serialiser(module, shape)}({value})"
        layout, test = '{"M":{%s}}', f"type({value}) is {module.name(shape.annotation)}"
    return layout, f"({content} if {test} else {module.name(_refuse)}())"


def _refuse() -> NoReturn:
    raise TypeError("not exactly of its declared type")


def build_read_back(record: Record, *, trims: bool) -> ReadBack:
    """From a model that was serialised to the values that decoding its item would give."""
    module = _Module(trims=trims)
    read_back: ReadBack = module.load(_read_back(module, record))
    return read_back


def _read_back(module: _Module, record: Record) -> str:
    function = module.declare(record)
    always, sometimes = [], []
    for position, (name, field) in enumerate(record.fields.items()):
        read = _as_read(module, field.shape, f"v{position}", 0)
        if field.omits_none:
            sometimes.append(f" if v{position} is not None: read[{name!r}] = {read}")
        else:
            always.append(f"{name!r}: {read}")
    lines = [f" read = {{{', '.join(always)}}}", *sometimes, " return read"]
    module.lines += [*_opening(function, record), *lines]
    return function


def _as_read(module: _Module, shape: Shape, value: str, depth: int) -> str:
    if isinstance(shape, Nullable):
        return f"(None if {value} is None else {_as_read(module, shape.inner, value, depth)})"
    if isinstance(shape, ListShape):
        member = _as_read(module, shape.member, f"m{depth}", depth + 1)
        return f"[{member} for m{depth} in {value}]"
    if isinstance(shape, Record):
        return f"{module.functions.get(shape) or _read_back(module, shape)}({value})"
    if shape in (scalars.TEXT, scalars.BOOLEAN, scalars.INTEGER):
        return value
    if module.trims and shape is scalars.DECIMAL:
        return f"{module.name(_as_returned)}({value})"
    if isinstance(shape, scalars.Number):
        return f"({value} or {module.name(shape.read('0'))})"  # a zero loses its sign
    scalar = _scalar(module, shape, value)
    assert scalar is not None
    # The decoder's own source, with the content in place of its lookup.
    read = _decoded(module, shape, "wire", depth).replace(f"wire[{scalar.tag!r}]", scalar.content)
    is_same = f"{value}.tzinfo is {module.name(UTC)}" if shape is scalars.DATETIME else "False"
    return f"({value} if {is_same} else {read})"


def _short_number_text(number: float | Decimal) -> str:
    text = str(number)
    # Short and without an exponent, NaN or infinity: within every limit.
    if len(text) < 30 and text.replace(".", "").isdigit() and number:
        return text
    return number_text(number)


def build_comparison(record: Record) -> Comparison:
    """True only if two models have equal fields. It spares pydantic's slow `==` on nested ones."""
    module = _Module()
    comparison: Comparison = module.load(_comparison(module, record))
    return comparison


def _comparison(module: _Module, record: Record) -> str:
    function = module.declare(record)
    tests = [
        _compared(module, field.shape.present, f"a[{name!r}]", f"b[{name!r}]")
        for name, field in record.fields.items()
    ]
    if not any(map(_nested_model, (field.shape.present for field in record.fields.values()))):
        tests = ["a == b"]
    module.lines += [
        f"def {function}(left, right):",
        f" if not type(left) is type(right) is {module.name(record.annotation)}:",
        "  return left == right",
        " a, b = left.__dict__, right.__dict__",
        f" return {' and '.join(tests)} and left.__pydantic_extra__ == right.__pydantic_extra__",
    ]
    return function


def _compared(module: _Module, shape: Shape, left: str, right: str) -> str:
    nested = _nested_model(shape)
    if nested is None:
        return f"{left} == {right}"
    function = module.functions.get(nested) or _comparison(module, nested)
    if nested is shape:
        return f"{function}({left}, {right})"
    return (
        f"(len({left}) == len({right}) and all(map({function}, {left}, {right}))"
        f" if type({left}) is type({right}) is list else {left} == {right})"
    )


def _nested_model(shape: Shape) -> Record | None:
    """The shape itself, or that of a list's members, if it is a model's."""
    inner = shape.member if isinstance(shape, ListShape) else shape
    return inner if isinstance(inner, Record) and inner.is_model else None
