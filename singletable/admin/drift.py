"""How live tables differ from the model, sorted by what mends it: an apply, time or a repair."""

from collections.abc import Iterator, Sequence

from singletable.admin.diff.deployment import Tool, key_of
from singletable.admin.diff.steps import Step
from singletable.admin.sync import is_aws
from singletable.admin.tables import tables_of, unmapped_tables
from singletable.compiler.definition import THE_TABLE, TableDefinition, differences
from singletable.compiler.findings import listed
from singletable.formats.lock.format import Lock
from singletable.runtime import Context, Target, live_definition
from singletable.transport.sync_driver import run

REPAIRS = {
    "CREATION_FAILED": "Delete it, remove the cause that DescribeTable gives, and add it again.",
    "REGION_DISABLED": "Enable its region. After 20 hours, replication to it ends for good.",
    "INACCESSIBLE_ENCRYPTION_CREDENTIALS": "Enable its KMS key, and let DynamoDB use it.",
    "REPLICATION_NOT_AUTHORIZED": "Remove the policy that denies DynamoDB's replication role.",
}
OTHER_REPAIR = "DescribeTable gives the cause."


class Drift:
    """Describes each of a database's tables. `revisions` end in the model's."""

    def __init__(self, context: Context, revisions: Sequence[Lock]) -> None:
        self._design, self._revisions = context.design, revisions
        self._live = {each: run(live_definition(context, each)) for each in tables_of(context)}
        self.targets = [*self._live]
        self.unmapped = unmapped_tables(context, self.targets)
        # As they will be once DynamoDB has ended what it is doing.
        self.tables = [table.when_done() for table in self._live.values()]
        found = [each for table in self.tables for each in differences(self._design, table)]
        self.needs_apply = bool(found or self.unmapped)  # for other reasons than the KMS key
        self.wrong_keys = [
            table.kms_key_arn for at, table in self._live.items() if self._has_wrong_key(at, table)
        ]

    @property
    def is_usable(self) -> bool:
        """Whether the model's items can be written now."""
        tables = self._live.values()
        return all(each.usable for table in tables for each in differences(self._design, table))

    def texts(self) -> Iterator[str]:
        """Each difference, after its table's name."""
        for target, table in self._live.items():
            name = target.table_name
            yield from (f"{name}: {each.text}" for each in differences(self._design, table))
            if self._has_wrong_key(target, table):
                keys = table.kms_key_arn, key_of(self._revisions[-1])
                found, wanted = (key or "absent" for key in keys)
                yield f"{name}: the KMS key is {found} in the table, and {wanted} in the model"
        yield from (f"{name}: the shard map does not have this table" for name in self.unmapped)

    def first_steps(self, tool: Tool, *, before_apply: bool) -> Iterator[Step]:
        """What no apply mends, and what would make one fail."""
        awaited = []
        for target, table in self._live.items():
            for state in table.states:
                part = state.subject if state.subject == THE_TABLE else f"{state.subject} of"
                subject = f'{part} "{target.table_name}"'
                if not state.will_pass:
                    repair = REPAIRS.get(state.status, OTHER_REPAIR)
                    yield Step("repair", f"Repair {subject}, which is {state.status}. {repair}")
                elif before_apply or not state.is_routine:
                    awaited.append(f"{subject} is no longer {state.status}")
        if awaited:
            reason = f" Until then, {tool.label} cannot change the table." if before_apply else ""
            yield Step("wait", f"Wait until {listed(awaited)}.{reason}")

    def _has_wrong_key(self, target: Target, table: TableDefinition) -> bool:
        found, wanted = table.kms_key_arn, key_of(self._revisions[-1])
        if found == wanted or not is_aws(target):  # sync gives a local table no key
            return False
        if found is None or found in map(key_of, self._revisions):
            return True
        # The lock forgets a former key at the next build. So only a key of another region or
        # account is taken for an environment's own.
        return wanted is not None and found.split(":")[:5] == wanted.split(":")[:5]
