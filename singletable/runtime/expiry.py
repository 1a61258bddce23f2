"""Conditions on expiry, for DynamoDB to judge. An item that has expired counts as absent.

Only a derived item, or that of an entity with `ttl=`, expires. In others the attribute is not ours.
"""

from typing import Any

from singletable.compiler.design import Design, EntityDesign
from singletable.runtime.expressions.terms import Condition, any_of, compares, missing


def passed(design: Design, now: float) -> Condition[Any]:
    """That the time in the TTL attribute has come: `Design.has_passed`, as a condition."""
    return compares((str(design.ttl_attribute),), "<=", {"N": str(int(now))})


def vacant(design: Design, entity: EntityDesign | None, now: float) -> Condition[Any]:
    """That a key of the entity, or with None of a derived item, has no item or an expired one."""
    absent = missing(design.partition_name)
    expires = bool(entity.ttl) if entity else True
    # Under another name, an item is as this entity's, unless it is a rival's that differs in this.
    rivals = design.rivals.get(entity.name, ()) if entity and design.type_attribute else ()
    unlike = [
        compares((str(design.type_attribute),), "=", {"S": name})
        for name in rivals
        if bool(design.entities[name].ttl) != expires
    ]
    if not design.ttl_attribute or not (expires or unlike):
        return absent
    if not unlike:
        return absent | passed(design, now)
    return absent | (passed(design, now) & (~any_of(*unlike) if expires else any_of(*unlike)))
