"""singletable's requests for one shape, as someone would write them on pydynox's client."""

import os
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from enum import Enum
from hashlib import sha256
from typing import Any

from pydantic import BaseModel
from pydynox import DynamoDBClient

from benchmarks.workload import CUSTOMER_ID, PARTITION, TABLE, TYPE, order_key, order_keys

COUNTS = "$children.Order.customer"
IS_ORDER = "attribute_exists(pk) AND (#type = :type OR attribute_not_exists(#type))"
NEXT_VERSION = "#version = if_not_exists(#version, :zero) + :one"
JOINS = {
    "update_expression": "SET #counts.#count = if_not_exists(#counts.#count, :zero) + :one, "
    "orders = if_not_exists(orders, :zero) + :one",
    "condition_expression": "attribute_exists(pk) AND attribute_not_exists(#deleting) AND "
    "#type = :type AND attribute_exists(#counts) AND #counts.epoch = :epoch AND "
    "attribute_not_exists(#counts.#copy) AND attribute_not_exists(#counts.recount)",
    "expression_attribute_names": {
        "#counts": COUNTS,
        "#count": "count",
        "#copy": "copy",
        "#deleting": "$deleting",
        "#type": TYPE,
    },
}


class Attributes:
    """Gives a model's attributes as code without a mapper does: no datetime and no enum is left."""

    def __init__(self, model: type[BaseModel]) -> None:
        kinds = {name: field.annotation for name, field in model.model_fields.items()}
        self._times = [name for name, kind in kinds.items() if kind is datetime]
        self._enums = [n for n, k in kinds.items() if isinstance(k, type) and issubclass(k, Enum)]

    def __call__(self, model: Any) -> dict[str, Any]:
        values: dict[str, Any] = model.model_dump()
        for name in self._times:
            values[name] = values[name].isoformat()
        for name in self._enums:
            values[name] = values[name].value
        return values | order_keys(model.customer_id, model.order_id)


def _guard(kind: str, value: str, owner: Mapping[str, str]) -> dict[str, Any]:
    text = f"$UNIQUE#reference#{sha256(value.encode()).hexdigest()}"
    key = {"pk": text, "sk": text}
    return {
        "type": kind,
        "table": TABLE,
        **({"item": {**key, "$owner": owner}} if kind == "put" else {"key": key}),
        "condition_expression": "attribute_not_exists(pk) OR #owner = :owner",
        "expression_attribute_names": {"#owner": "$owner"},
        "expression_attribute_values": {":owner": owner},
    }


def _new(item: Mapping[str, Any]) -> dict[str, Any]:
    free = "attribute_not_exists(pk)"
    return {"type": "put", "table": TABLE, "item": item, "condition_expression": free}


def _if_as_read(stored: Mapping[str, Any], changes: Mapping[str, Any], *, read: Any) -> Any:
    """The arguments of an update that depends on the `read` attributes."""
    names, values, tests = {"#type": TYPE}, {":type": "Order"}, [IS_ORDER]
    for at, name in enumerate(read):
        names[f"#r{at}"], values[f":r{at}"] = name, stored[name]
        tests.append(f"#r{at} = :r{at}")
    for at, (name, value) in enumerate(changes.items()):
        names[f"#c{at}"], values[f":c{at}"] = name, value
    return {
        "update_expression": "SET " + ", ".join(f"#c{at} = :c{at}" for at in range(len(changes))),
        "condition_expression": " AND ".join(tests),
        "expression_attribute_names": names,
        "expression_attribute_values": values,
    }


class ByHand:
    """`required` tests that an item has its required fields; None if a validator reads them all."""

    def __init__(
        self, model: type[BaseModel], versioned: type[BaseModel], required: Mapping[str, str] | None
    ) -> None:
        self.client = DynamoDBClient(endpoint_url=os.environ["AWS_ENDPOINT_URL"])
        self.model, self.versioned, self.required = model, versioned, required
        self.attributes, self.all_attributes = Attributes(model), Attributes(versioned)
        self.names, self.tags, tests = dict[str, str](), dict[str, str](), list[str]()
        for at, (path, tag) in enumerate((required or {}).items()):
            self.names |= {f"#{part}": part for part in path.split(".")}
            self.tags |= {f":t{at}": tag} if tag else {}
            place = "#" + path.replace(".", ".#")
            tests.append(
                f"attribute_type({place}, :t{at})" if tag else f"attribute_exists({place})"
            )
        self.is_complete = " AND ".join(tests)

    def get(self, order_id: str) -> Any:
        item = self.client.sync_get_item(TABLE, order_key(CUSTOMER_ID, order_id))
        return self.model.model_validate(item)

    def put(self, model: Any) -> None:
        self.client.sync_put_item(TABLE, self.attributes(model))

    def query(self) -> list[Any]:
        items = self.client.sync_query(
            TABLE,
            "pk = :pk AND begins_with(sk, :sk)",
            expression_attribute_values={":pk": PARTITION, ":sk": "ORDER#"},
        )
        return [self.model.model_validate(item) for item in items]

    def put_many(self, models: Sequence[Any]) -> None:
        self.client.sync_batch_write(TABLE, [self.attributes(model) for model in models])

    def create(self, model: Any) -> Any:
        now = datetime.now(UTC)
        stamps = {"version": time.time_ns() // 1000, "created_at": now, "changed_at": now}
        model = model.model_copy(update=stamps)
        guard = _guard("put", model.reference, order_key(model.customer_id, model.order_id))
        self.client.sync_transact_write([_new(self.all_attributes(model)), guard])
        return model

    def update(self, order_id: str, note: str, version: int) -> Any:
        key = order_key(CUSTOMER_ID, order_id)
        if self.required is None:
            _, update = self._changed(self._read(key), note=note)
            update["condition_expression"] += " AND #version = :version"
        else:
            update = {
                "update_expression": f"SET note = :note, changed_at = :now, {NEXT_VERSION}",
                "condition_expression": f"{IS_ORDER} AND #version = :version AND (attribute_type"
                f"(#version, :N) OR attribute_not_exists(#version)) AND {self.is_complete}",
                "expression_attribute_names": {"#type": TYPE, **self.names},
                "expression_attribute_values": {
                    ":type": "Order",
                    ":N": "N",
                    ":zero": 0,
                    ":one": 1,
                    **self.tags,
                    ":note": note,
                    ":now": datetime.now(UTC).isoformat(),
                },
            }
        update["expression_attribute_names"]["#version"] = "version"
        update["expression_attribute_values"][":version"] = version
        item = self.client.sync_update_item(TABLE, key, **update, return_values="ALL_NEW")
        return self.versioned.model_validate(item)

    def update_unique(self, order_id: str, reference: str) -> Any:
        stored = self._read(key := order_key(CUSTOMER_ID, order_id))
        model, update = self._changed(stored, reference=reference)
        self.client.sync_transact_write(
            [
                {"type": "update", "table": TABLE, "key": key, **update},
                _guard("delete", stored["reference"], key),
                _guard("put", reference, key),
            ]
        )
        return model

    def create_child(self, model: Any) -> Any:
        parent = self._read(key := {"pk": PARTITION, "sk": "CUSTOMER"})
        epoch = parent[COUNTS]["epoch"]
        values = {":type": "Customer", ":epoch": epoch, ":zero": 0, ":one": 1}
        join = {"type": "update", "table": TABLE, "key": key, **JOINS}
        self.client.sync_transact_write(
            [
                _new(self.attributes(model) | {"$parent.customer": {"epoch": epoch}}),
                join | {"expression_attribute_values": values},
            ]
        )
        return model

    def atomic(self, order_id: str) -> Any:
        stored = self._read(key := order_key(CUSTOMER_ID, order_id))
        model = self.versioned.model_validate(stored)
        changes = {"note": f"{stored['note']}!", "changed_at": datetime.now(UTC).isoformat()}
        if self.required is None:
            changes["version"] = stored["version"] + 1
            self.versioned.model_validate(stored | changes)
        update = _if_as_read(stored, changes, read=stored.keys() - key.keys())
        if self.required is not None:
            update["update_expression"] += f", {NEXT_VERSION}"
            update["condition_expression"] += f" AND {self.is_complete}"
            update["expression_attribute_names"] |= {"#version": "version", **self.names}
            update["expression_attribute_values"] |= {":zero": 0, ":one": 1, **self.tags}
        self.client.sync_transact_write([{"type": "update", "table": TABLE, "key": key, **update}])
        return model

    def _read(self, key: dict[str, str]) -> Any:
        return self.client.sync_get_item(TABLE, key, consistent_read=True)

    def _changed(self, stored: dict[str, Any], **changes: Any) -> tuple[Any, dict[str, Any]]:
        """The validated model, and an update that depends on all that it does not replace."""
        read = stored.keys() - {"pk", "sk", "changed_at", *changes.keys() - {"reference"}}
        changes |= {"version": stored["version"] + 1, "changed_at": datetime.now(UTC).isoformat()}
        model = self.versioned.model_validate(stored | changes)
        return model, _if_as_read(stored, changes, read=read)
