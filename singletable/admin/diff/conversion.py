"""The steps that give a stack's table its first replica, or take away its last.

With replicas a table is another type of resource, and a stack cannot convert one. So it lets go of
the table, the replicas change outside it, and it imports the table again. No item is copied.
"""

import json
from collections.abc import Iterator, Sequence

from singletable.emit.cloudformation import table_resource

STREAM = 'stream="NEW_AND_OLD_IMAGES"'


def conversion(present: Sequence[str], wanted: Sequence[str], *, can_replicate: bool) -> list[str]:
    """From the table's regions to the model's, of which one or the other is empty."""
    old, new = table_resource(present), table_resource(wanted)
    steps = []
    if wanted and not can_replicate:
        steps.append(
            "Update the stack with the template, built from the model that it was last deployed "
            f"from, but with {STREAM} and no capacity=, as replicas need."
        )
    steps.append(
        "Take the table out of the stack, which retains it. In a copy of the stack's template, "
        f"delete the resource {old}, and update the stack with that copy.\n"
        "For each reference to it, write the value of the output TableName, TableArn or "
        "StreamArn, so that the policies stay."
    )
    steps.append("\n".join(_add(wanted) if wanted else _delete(present)))
    change = f"replicas={json.dumps(list(wanted))}" if wanted else f"no replicas and {STREAM}"
    # An import changes nothing in the table, so the model's other changes must come after it.
    steps.append(
        f"Import the table as {new}. Build a template from the model that the stack was last "
        f"deployed from, but with {change}.\n"
        f"Add its resource {new}, and any new parameters and conditions, to your copy. Run a "
        "change set of the type IMPORT with the copy, and the table's name as TableName.\n"
        "Then update the stack with the template that you built."
    )
    return steps


def _add(regions: Sequence[str]) -> Iterator[str]:
    yield "Add each replica, and wait until it is ACTIVE:"
    yield from (_command("Create", region) for region in regions)
    yield "If the table has a KMS key, give the replica's own as KMSMasterKeyId."
    yield "Give each the table's deletion protection, recovery and tags. An import sets none."


def _delete(regions: Sequence[str]) -> Iterator[str]:
    yield "Move each replica's traffic, turn off its deletion protection, and delete it:"
    yield from (_command("Delete", region) for region in regions)
    yield "Wait until it is gone."


def _command(action: str, region: str) -> str:
    updates = json.dumps([{action: {"RegionName": region}}])
    return f"  aws dynamodb update-table --table-name TABLE --replica-updates '{updates}'"
