"""A design's least-privilege IAM policies, as data that any emitter writes out."""

from collections.abc import Iterable, Iterator, Sequence
from string import digits
from typing import Literal, NamedTuple

from singletable.compiler.design import Design, Plan
from singletable.compiler.sharding.design import ShardingDesign

POLICY_CHARACTERS = 6144  # of a managed policy, white space apart
SHORTER = "Number the shard tables (orders0, orders1, ...), or use a shorter table name."
VIA_DYNAMODB = "dynamodb.*.amazonaws.com"
# For estimates: a long table name, and one of the longer ARNs of each kind, in its quotes.
_LONG_NAME = 64
_TABLE_ARN = len('"arn:aws-us-gov:dynamodb:ap-southeast-2:123456789012:table/",')
_KEY_ARN = len('"arn:aws-us-gov:kms:ap-southeast-2:123456789012:key/",') + 36


class Statement(NamedTuple):
    """Allows actions on what `on` names, in every region and shard table of the design.

    `parts` are added to each table's ARN; the empty one stands for the table itself. `key` is the
    KMS keys of the tables, where they have any, and is allowed only through DynamoDB.
    """

    sid: str
    actions: tuple[str, ...]
    on: Literal["tables", "shard map", "shard maps", "key", "anything"] = "tables"
    parts: tuple[str, ...] = ()
    note: str = ""
    switch: str | None = None  # a setting of the deployment, without which it is left out
    optional: "tuple[Statement, ...]" = ()  # with switches: their actions share its resources


class Policy(NamedTuple):
    """`purpose` is what it lets its holder do. It also has all of the policy that it `extends`."""

    name: str
    purpose: str
    statements: list[Statement]
    extends: str | None = None
    note: str = ""


DECRYPT = Statement("DecryptThroughDynamoDB", ("kms:Decrypt",), "key")


class Access(NamedTuple):
    """A design's policies, and how they name its shard tables."""

    policies: list[Policy]
    lone_tables: Sequence[str] = ()  # named in full
    runs: Sequence[str] = ()  # each is the first of ten, all named by "?" for its final 0

    def statements(self, policy: Policy) -> list[Statement]:
        """With those of the policy that it extends."""
        bases = (each for each in self.policies if each.name == policy.extends)
        return [*(s for base in bases for s in self.statements(base)), *policy.statements]


def access_of(design: Design) -> Access:
    """The exact policies or, if a long table name would take those over IAM's limit, short ones."""
    tables = list(design.sharding.tables) if design.sharding else []
    exact = Access(_policies(design), tables)
    if fits(design, exact, _LONG_NAME):
        return exact
    policies = [
        each._replace(statements=_merged(exact.statements(each)), extends=None, note="")
        for each in exact.policies
    ]
    runs = list(_runs(design.sharding)) if design.sharding else []
    covered = {first[:-1] + digit for first in runs for digit in digits}
    return Access(policies, [name for name in tables if name not in covered], runs)


def fits(design: Design, access: Access, name_length: int) -> bool:
    """Whether each policy is within IAM's limit, with every switch on and while the keys change."""
    sharding, replicas = design.sharding, len(design.settings.replicas)
    regions = len(set(sharding.tables.values())) if sharding else 1 + replicas
    names = [*access.runs, *access.lone_tables] or ([""] if regions else [])
    arn = _TABLE_ARN + name_length + len("-")
    maps = regions * (arn + len(sharding.map_table if sharding else ""))

    # While a key changes a region has three: the table's, the old and the new. 300 characters
    # hold their conditions, and the second statement that CloudFormation needs for them.
    def size(statement: Statement) -> int:
        tables = (arn + len(name + part) for name in names for part in statement.parts or [""])
        resources = {"tables": sum(tables), "key": 3 * regions * _KEY_ARN + 300, "anything": 3}
        frame = '{"Sid":"","Effect":"Allow","Action":[],"Resource":[]},'
        actions = sum(len(f'"{a}",') for s in (statement, *statement.optional) for a in s.actions)
        return len(frame + statement.sid) + actions + resources.get(statement.on, maps)

    room = POLICY_CHARACTERS - len('{"Version":"2012-10-17","Statement":[]}')
    return all(sum(map(size, access.statements(each))) <= room for each in access.policies)


def _merged(statements: Sequence[Statement]) -> list[Statement]:
    """The tables are listed once for themselves, and once for all their indexes."""
    on_tables: set[str] = set()
    others: list[Statement] = []
    optional: list[Statement] = []
    for each in statements:
        if each.on != "tables" or each.switch:
            (optional if each.switch else others).append(each)
            continue
        if "" in (each.parts or [""]):
            on_tables.update(each.actions)
        if kinds := {part.rpartition("/")[0] for part in each.parts if part}:
            others.append(each._replace(parts=tuple(f"{k}/*" for k in sorted(kinds)), note=""))
    merged = Statement("UseTables", tuple(sorted(on_tables)), optional=tuple(optional))
    return ([merged] if on_tables else []) + others


def _runs(sharding: ShardingDesign) -> Iterator[str]:
    """The first of each ten tables of a region that differ only in their last digit."""
    for first, region in sharding.tables.items():
        ten = {first[:-1] + digit for digit in digits}
        if first.endswith("0") and all(sharding.tables.get(name, "") == region for name in ten):
            # A deployment's name and a hyphen come first, so "?" could reach another deployment's
            # table, or the map, only where one name ends as the other does.
            stem = f"-{first[:-1]}"
            others = (f"-{name[:-1]}" for name in {*sharding.tables, sharding.map_table} - ten)
            if not any(stem.endswith(other) or other.endswith(stem) for other in others):
                yield first


def _policies(design: Design) -> list[Policy]:
    """For applications that read, and that write; a stream's readers; shard moves; and jobs."""
    writes = _actions("BatchWriteItem ConditionCheckItem DeleteItem PutItem UpdateItem")
    each = "TransactWriteItems has no action of its own: each of its members needs one of these."
    policies = [
        Policy("read", "read the items", _reading(design)),
        Policy(
            "read_write",
            "read and write the items",
            [Statement("WriteItems", writes, note=each)],
            "read",
            "A write may first read the item, to keep its index keys right.",
        ),
    ]
    if design.settings.stream:
        policies.append(Policy("stream_read", "read the stream", _streaming()))
    if design.sharding:
        note = "For `singletable shards`. No other policy can change the map."
        policies.append(Policy("shard_admin", "move the shards", _moving(design), note=note))
    return [
        *policies,
        Policy(
            "jobs_read",
            "audit and dump the items",
            _inspecting(design),
            note="For `singletable audit`, `status` and `dump`, and `migrate` without --write.",
        ),
        Policy(
            "jobs",
            "migrate and load the items",
            [Statement("WriteItems", writes)],
            "jobs_read",
            "For `singletable migrate --write`, `audit --fix` and `load` too.",
        ),
    ]


def _actions(names: str) -> tuple[str, ...]:
    return tuple(f"dynamodb:{name}" for name in names.split())


def _reading(design: Design) -> list[Statement]:
    gets = _actions("BatchGetItem GetItem")
    statements = [Statement("GetItems", gets, note="GetItem also covers TransactGetItems.")]
    statements += _finding_shards(design)
    if parts := _queried(design, design.plans.values()):
        note = "Only what an access pattern reads."
        statements.append(
            Statement("QueryAccessPatterns", _actions("Query"), "tables", parts, note)
        )
    return [*statements, Statement("ScanTable", _actions("Scan"), switch="allow_scan"), DECRYPT]


def _queried(design: Design, plans: Iterable[Plan]) -> tuple[str, ...]:
    read = {plan.index_design.name for plan in plans}
    return tuple(f"/index/{n}" if n else "" for n in (None, *design.indexes) if n in read)


def _finding_shards(design: Design) -> list[Statement]:
    return [Statement("ReadShardMap", _actions("GetItem"), "shard map")] if design.sharding else []


def _inspecting(design: Design) -> list[Statement]:
    reads = _actions("BatchGetItem DescribeTable DescribeTimeToLive GetItem Scan")
    statements = [Statement("ReadWholeTable", reads), *_finding_shards(design)]
    if parts := _queried(design, (plan for plan in design.plans.values() if plan.relation)):
        statements.append(Statement("ListChildren", _actions("Query"), parts=parts))
    return [*statements, DECRYPT]


def _streaming() -> list[Statement]:
    reads = _actions("DescribeStream GetRecords GetShardIterator")
    renewed = "A new view type makes a new stream, and the old one stays readable for a day."
    unconfined = "IAM cannot confine this action to a table."
    return [
        Statement("ReadStream", reads, parts=("/stream/*",), note=renewed),
        Statement("ListStreams", _actions("ListStreams"), "anything", note=unconfined),
        DECRYPT,
    ]


def _moving(design: Design) -> list[Statement]:
    moves = _actions(
        "BatchGetItem DeleteItem DescribeTable DescribeTimeToLive GetItem PutItem Scan"
    )
    statements = [Statement("MoveItems", moves)]
    if any(index.is_global for index in design.indexes.values()):
        statements.append(Statement("VerifyIndexes", _actions("Scan"), parts=("/index/*",)))
    writes = _actions("ConditionCheckItem GetItem PutItem")
    return [*statements, Statement("WriteShardMap", writes, "shard maps"), DECRYPT]
