from datetime import UTC, date, datetime
from decimal import Decimal

import botocore.session
import pytest
from botocore.awsrequest import AWSResponse

from models import daintree
from singletable import Attribute, Database, Index, Table
from singletable.admin.audit import audit
from singletable.admin.importer.live_table import sample_table
from singletable.compiler.definition import definition_of


def key(name, role):
    return {"AttributeName": name, "KeyType": role}


def test_a_live_table_is_only_read_and_its_model_finds_nothing_wrong(dynamodb, model_of):
    db = dynamodb.open(daintree.table)
    for n in range(4):
        ids = {"customer_id": f"c{n}", "order_id": f"o{n}"}
        placed = datetime(2026, 3, n + 1, tzinfo=UTC)
        customer = daintree.Customer(customer_id=f"c{n}", email=f"Ada{n}@x", name="Ada")
        db[daintree.Customer].create(customer)
        db[daintree.Order].create(daintree.Order(**ids, placed_at=placed, total=Decimal(n)))
    before = len(dynamodb.requests)
    model = model_of(sample_table("daintree", 100, dynamodb.client))
    operations = {request.operation for request in dynamodb.requests[before:]}
    assert all(name.startswith(("Describe", "Get", "List", "Scan")) for name in operations)
    assert model.keys["Customer"][2:] == ["EMAIL#{email:lower:sha256}", "CUSTOMER"]
    assert model.keys["Order"][4:] == ["CUSTOMER#{customer_id:raw}", "PLACED#{placed_at}"]
    assert 'unique={"email": "{email:lower}"}' in model.source
    assert definition_of(model.design).parameters() == definition_of(db.context.design).parameters()
    assert audit(Database(model.table, dynamodb.client)).is_clean


def test_local_indexes_ttl_and_settings_come_from_the_table(dynamodb, model_of):
    dynamodb.client.create_table(
        TableName="scores",
        AttributeDefinitions=[
            {"AttributeName": name, "AttributeType": kind}
            for name, kind in (("player", "S"), ("game", "S"), ("points", "N"))
        ],
        KeySchema=[key("player", "HASH"), key("game", "RANGE")],
        LocalSecondaryIndexes=[
            {
                "IndexName": "best",
                "KeySchema": [key("player", "HASH"), key("points", "RANGE")],
                "Projection": {"ProjectionType": "ALL"},
            }
        ],
        ProvisionedThroughput={"ReadCapacityUnits": 3, "WriteCapacityUnits": 4},
        Tags=[{"Key": "team", "Value": '"${x}'}],
    )
    expiry = {"Enabled": True, "AttributeName": "Expires"}
    dynamodb.client.update_time_to_live(TableName="scores", TimeToLiveSpecification=expiry)
    for n in range(30):
        item = {"player": {"S": f"p{n}"}, "game": {"S": f"g{n}"}, "points": {"N": str(n)}}
        dynamodb.client.put_item(TableName="scores", Item=item | {"Expires": {"N": "4102444800"}})
    model = model_of(sample_table("scores", 10, dynamodb.client))
    assert len(model.items) == 10
    assert model.notes[0].startswith("Only 10 items were sampled")
    assert model.design.indexes["best"].local
    assert model.design.settings[:4] == (None, (3, 4), False, False)
    assert model.design.settings.tags == {"team": '"${x}'}
    assert model.read(model.items[0]).expires == datetime(2100, 1, 1, tzinfo=UTC)
    model.assert_keeps_every_sample()


def test_multi_attribute_keys_keep_their_order_and_types_and_can_be_queried(dynamodb, model_of):
    types = {"id": "B", "seq": "N", "tenant": "S", "region": "S", "rank": "N", "day": "S"}
    schema = [
        key("tenant", "HASH"),
        key("region", "HASH"),
        key("rank", "RANGE"),
        key("day", "RANGE"),
    ]
    dynamodb.client.create_table(
        TableName="matches",
        AttributeDefinitions=[{"AttributeName": n, "AttributeType": t} for n, t in types.items()],
        KeySchema=[key("id", "HASH"), key("seq", "RANGE")],
        GlobalSecondaryIndexes=[
            {"IndexName": "ranked", "KeySchema": schema, "Projection": {"ProjectionType": "ALL"}}
        ],
        BillingMode="PAY_PER_REQUEST",
    )
    rows = [("eu", "10"), ("eu", "9"), ("us", "9"), ("eu", "1"), ("eu", None)]
    for seq, (region, rank) in enumerate(rows):
        values = (b"\xff", str(seq), "T#1", region, rank, "2026-03-01")
        item = {n: {t: v} for (n, t), v in zip(types.items(), values, strict=True) if v}
        dynamodb.client.put_item(TableName="matches", Item=item)
    model = model_of(sample_table("matches", 100, dynamodb.client))
    (index,) = definition_of(model.design).parameters()["GlobalSecondaryIndexes"]
    assert index["KeySchema"] == schema
    assert dict(model.design.key_attributes.values()) == types
    model.assert_keeps_every_sample()
    db = Database(model.table, dynamodb.client)
    found = db.query("matches_by_tenant_and_region", tenant="T#1", region="eu").gte(2)
    assert [(each.rank, each.day) for each in found] == [(n, date(2026, 3, 1)) for n in (9, 10)]
    assert audit(db).is_clean


def with_ttl(dynamodb, **expiries):
    """Items whose entity is the name in capitals."""
    dynamodb.open(Table("kept", ttl_attribute="ttl"))
    for name, expiry in expiries.items():
        item = {"pk": {"S": f"{name.upper()}#1"}, "sk": {"S": "META"}, name: {"S": "x"}}
        dynamodb.client.put_item(TableName="kept", Item=item | {"ttl": expiry})
    return sample_table("kept", 10, dynamodb.client)


def test_a_ttl_with_a_fraction_is_read_and_kept(dynamodb, model_of):
    model = model_of(with_ttl(dynamodb, login={"N": "4102444800.229"}))
    assert (model.design.ttl_attribute, model.warnings) == ("ttl", [])
    db = Database(model.table, dynamodb.client)
    (found,) = db[model.module.Login].scan()
    assert found.ttl == datetime(2100, 1, 1, 0, 0, 0, 229000, UTC)
    db[model.module.Login].save(found.model_copy(update={"login": "y"}))
    assert dynamodb.items("kept")[0]["ttl"] == {"N": "4102444800.229"}
    assert audit(db).is_clean


@pytest.mark.parametrize(
    "expiry", [{"N": "0"}, {"N": "1000000000"}, {"N": "4102444800000"}, {"S": "never"}]
)
def test_an_item_that_dynamodb_never_expires_stays_visible_and_ttl_stays_on(
    dynamodb, model_of, expiry
):
    model = model_of(with_ttl(dynamodb, grant=expiry, login={"N": "4102444800"}))
    assert [entity.ttl for entity in model.draft.entities] == [None, "ttl"]
    assert model.warnings[0].startswith("Grant has no field for the TTL attribute 'ttl'")
    assert definition_of(model.design).ttl_attribute == "ttl"
    db = Database(model.table, dynamodb.client)
    (found,) = db[model.module.Grant].scan()
    db[model.module.Grant].save(found.model_copy(update={"grant": "y"}))
    assert dynamodb.items("kept")[0]["ttl"] == expiry


def test_a_ttl_that_is_a_key_too_is_a_warning(dynamodb, model_of):
    outline = with_ttl(dynamodb, login={"N": "4102444800"})
    index = outline.primary._replace(name="soon", sort=(Attribute("ttl", "N"),))
    (warning,) = model_of(outline._replace(indexes=[index])).warnings
    assert "`sync` and the generated Terraform would turn TTL off" in warning


def described(dynamodb, model_of, operation="DescribeTable", members=None, item=None):
    """The model of a table for which `operation` replies with these members too."""
    dynamodb.open(Table("plain"))
    item = {"pk": {"S": "A#1"}, "sk": {"S": "A"}, **(item or {})}
    dynamodb.client.put_item(TableName="plain", Item=item)
    client = dynamodb.make_client()

    def add(parsed, **_):
        (name,) = parsed.keys() - {"ResponseMetadata"}
        parsed[name].update(members)

    def reply(**_):
        return AWSResponse("", 200, {}, None), members

    if operation in ("DescribeTable", "DescribeContinuousBackups"):
        client.meta.events.register(f"after-call.dynamodb.{operation}", add)
    else:
        client.meta.events.register(f"before-call.dynamodb.{operation}", reply)
    return model_of(sample_table("plain", 10, client))


RECOVERY = {"PointInTimeRecoveryStatus": "ENABLED", "RecoveryPeriodInDays": 7}


@pytest.mark.parametrize(
    ("operation", "members", "named"),
    [
        ("DescribeTable", {"MultiRegionConsistency": "STRONG"}, "refuses transactions"),
        ("DescribeTable", {"VectorIndexes": [{"IndexName": "near"}]}, "VectorIndexes (near)"),
        ("DescribeTable", {"WarmThroughput": {"ReadUnitsPerSecond": 50000}}, "Second (50000)"),
        ("DescribeTable", {"NextYears": {"Novelty": 3}}, "NextYears.Novelty (3)"),
        (
            "DescribeTable",
            {"Replicas": [{"RegionName": "eu-west-1", "KMSMasterKeyId": "k"}]},
            "Replicas[eu-west-1].KMSMasterKeyId (k)",
        ),
        (
            "DescribeContinuousBackups",
            {"PointInTimeRecoveryDescription": RECOVERY},
            "RecoveryPeriodInDays (7)",
        ),
        ("GetResourcePolicy", {"Policy": "{}"}, "resource-based policy"),
    ],
)
def test_a_setting_that_the_model_leaves_out_is_named(
    dynamodb, model_of, operation, members, named
):
    model = described(dynamodb, model_of, operation, members)
    assert named in " ".join(model.notes)


def test_state_and_defaults_are_not_named(dynamodb, model_of):
    members = {
        "TableId": "1",
        "LatestStreamLabel": "2026",
        "TableClassSummary": {"TableClass": "STANDARD"},
        "MultiRegionConsistency": "EVENTUAL",
        "OnDemandThroughput": {"MaxReadRequestUnits": -1},
        "GlobalTableVersion": "2019.11.21",
        "Replicas": [{"RegionName": "eu-west-1", "ReplicaStatus": "ACTIVE"}],
        "RestoreSummary": {"SourceTableArn": "arn:old", "RestoreInProgress": False},
    }
    model = described(dynamodb, model_of, members=members)
    assert model.notes == []
    assert "# A model has no Kinesis stream or Contributor Insights." in model.source


def test_each_setting_of_create_table_is_in_the_model_or_named(dynamodb, model_of):
    def example(shape):
        if shape.type_name == "structure":
            return {name: example(member) for name, member in shape.members.items()}
        if shape.type_name == "list":
            return [example(shape.member)]
        return {"string": "X", "boolean": True}.get(shape.type_name, 99999)

    service = botocore.session.get_session().get_service_model("dynamodb")
    settings = service.shape_for("CreateTableInput").members.keys()
    modelled = {"TableName", "KeySchema", "AttributeDefinitions", "ProvisionedThroughput"}
    modelled |= {"GlobalSecondaryIndexes", "LocalSecondaryIndexes", "StreamSpecification"}
    modelled |= {"DeletionProtectionEnabled"}
    shapes = service.shape_for("TableDescription").members
    members = {name: example(shapes[name]) for name in settings & shapes.keys() - modelled}
    notes = " ".join(described(dynamodb, model_of, members=members).notes)
    assert len(members) > 1
    assert [name for name in members if name not in notes] == []


def test_a_table_with_replicas_imports_without_the_version_that_it_cannot_have(dynamodb, model_of):
    members = {"Replicas": [{"RegionName": "eu-west-1"}]}
    model = described(dynamodb, model_of, members=members, item={"version": {"N": "1"}})
    assert model.draft.entities[0].version is None
    assert "Plain.version is taken as an ordinary number" in model.warnings[0]
    assert "replicas" in model.warnings[0]


def test_the_table_of_the_auth_js_adapter_keeps_its_ttl_and_is_queried(dynamodb, model_of):
    gsi1 = Index("GSI1", pk="GSI1PK", sk="GSI1SK")
    dynamodb.open(Table("auth", indexes=[gsi1], ttl_attribute="expires"))

    def put(user, sort, kind, **more):
        item = {"pk": f"USER#{user}", "sk": sort, "GSI1PK": sort, "GSI1SK": sort, "type": kind}
        wires = {name: {"S": text} for name, text in item.items()} | more
        dynamodb.client.put_item(TableName="auth", Item=wires)

    for n in range(3):
        user = {"S": f"u{n}"}
        put(f"u{n}", f"USER#u{n}", "USER", id=user)
        session = {"userId": user, "sessionToken": {"S": f"t{n}"}}
        put(f"u{n}", f"SESSION#t{n}", "SESSION", expires={"N": f"410244480{n}.229"}, **session)
    model = model_of(sample_table("auth", 10, dynamodb.client))
    assert (definition_of(model.design).ttl_attribute, model.warnings) == ("expires", [])
    put("u1", "SESSION#t7", "oauth")
    found = Database(model.table, dynamodb.client).query("sessions_by_user", user_id="u1")
    assert [each.session_token for each in found] == ["t1"]
