"""Indexes, their attributes, and what an entity puts in them."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from singletable.forms import Form
from singletable.schema.arguments import OPTIONAL_TEXT, Arguments, caller_location, naming_mistakes

KeyType = Literal["S", "N", "B"]


class Attribute(NamedTuple):
    """A key attribute with its DynamoDB type. A bare name means type "S"."""

    name: str
    type: KeyType = "S"


class Provisioned(NamedTuple):
    """Provisioned capacity, in units a second."""

    read: int
    write: int


class Stored(NamedTuple):
    """In `Annotated[...]`: how a field is stored.

    `name` is its attribute, and `form` one of `singletable.forms`. With `key_only` it has no
    attribute: it lives in a key, and nowhere else. `was` is how the same value was stored before:
    older items are read from there, and writes keep that up too.
    """

    name: str | None = None
    form: Form | None = None
    key_only: bool = False
    was: "Stored | None" = None


KeyAttributes = str | Attribute | tuple[str | Attribute, ...]
Templates = str | tuple[str, ...]


class Index:
    """A secondary index. Its attributes are `<name>_pk` and `<name>_sk` unless given.

    `sk=None` means no sort key. A local index takes the table's partition key.
    """

    @naming_mistakes
    def __init__(
        self,
        name: str,
        *,
        pk: KeyAttributes = (),
        sk: KeyAttributes | None = (),
        projection: Literal["ALL", "KEYS_ONLY"] | Sequence[str] = "ALL",
        local: bool = False,
        capacity: Provisioned | None = None,
    ) -> None:
        self.location = caller_location()
        given = Arguments("Index(...)", self.location)
        example = 'an attribute\'s name, Attribute("score", "N"), or a tuple of those'
        given.one(name, str, 'Index("gsi1")')
        given.several(projection, str, 'projection="KEYS_ONLY", or a list of attribute names')
        self.name = name
        self.pk = given.several(pk, (str, Attribute), example)
        self.sk = None if sk is None else given.several(sk, (str, Attribute), example)
        self.projection = projection
        self.local = local
        self.capacity = capacity


class Key:
    """An entity's key templates in the table, or in `index`.

    `when` maps fields to a value or a set of values; other items stay out of the index.
    """

    @naming_mistakes
    def __init__(
        self,
        pk: Templates,
        sk: Templates | None = None,
        *,
        index: str | None = None,
        when: Mapping[str, object] | None = None,
    ) -> None:
        self.location = caller_location()
        given = Arguments("Key(...)", self.location)
        example = 'Key("CUSTOMER#{customer_id}", "ORDER#{order_id}", index="gsi1")'
        given.one(index, OPTIONAL_TEXT, example)
        self.pk = given.several(pk, str, example)
        self.sk = () if sk is None else given.several(sk, str, example)
        self.index = index
        self.when = given.mapping(when, object, 'when={"status": "open"}')


class Unique:
    """A value that no two items may share, for `unique=`. A bare template means the same.

    With `when`, as on Key, only matching items hold their value. `key` is the guard item's own
    primary key, from the entity's fields. With `attributes`, the guard holds just its key and
    those, as another library writes it: constants, or templates.
    """

    @naming_mistakes
    def __init__(
        self,
        template: str,
        *,
        when: Mapping[str, object] | None = None,
        key: Key | None = None,
        attributes: Mapping[str, object] | None = None,
    ) -> None:
        given = Arguments("Unique(...)", caller_location())
        given.one(template, str, 'Unique("{email:lower}")')
        given.one(key, (Key, type(None)), 'key=Key("TENANT#{tenant}", "EMAIL#{email:lower}")')
        self.template = template
        self.when = given.mapping(when, object, 'when={"deleted": False}')
        self.key = key
        own = given.mapping(attributes, (str, int), 'attributes={"_type": "_Unique"}')
        self.attributes = None if attributes is None else own
