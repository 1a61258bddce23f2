"""A design as a CloudFormation template: the tables, and IAM policies for those who use them."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from zlib import crc32

from singletable.compiler.definition import (
    IndexDefinition,
    TableDefinition,
    definition_of,
    map_definition_of,
)
from singletable.compiler.design import Design
from singletable.compiler.findings import listed, nearest
from singletable.emit import yaml
from singletable.emit.iam import (
    POLICY_CHARACTERS,
    SHORTER,
    VIA_DYNAMODB,
    Statement,
    access_of,
    fits,
)
from singletable.emit.terraform import HEADER, given_texts
from singletable.errors import DesignError, Finding, InvalidRequest
from singletable.limits import KMS_KEY_ARN, LONGEST_NAME, NAME

__all__ = ["render_cloudformation"]

Part = dict[str, Any]

_MOST = {"Parameters": 200, "Resources": 500, "Outputs": 200}
_MOST_BYTES = 1_000_000
_NOTHING = {"Ref": "AWS::NoValue"}
# Each is replaced wherever it stands, even if joined from pieces, and has no escape.
_LIVE_TEXT = {"{{resolve:": "CloudFormation", "${Token[": "The CDK"}


def render_cloudformation(
    design: Design, *, without_indexes: Collection[str] = (), for_import: bool = False
) -> str:
    """The template, in YAML. Raises DesignError if one stack cannot hold the design.

    `without_indexes` leaves global indexes out of the tables, since an update of a stack can add or
    remove only one. Raises InvalidRequest for a name that is no global index's. `for_import`
    leaves only the tables, since an import may add no other resource or output.
    """
    definition = definition_of(design)
    known = [name for name, index in definition.indexes.items() if not index.local]
    for name in without_indexes:
        if name not in known:
            hint = nearest(name, known) if known else ""
            raise InvalidRequest(f'"{design.name}" has no global index "{name}". {hint}'.strip())
    if findings := [*_live_text(design), *_several_regions(design)]:
        raise DesignError(findings)
    kept = {name: i for name, i in definition.indexes.items() if name not in without_indexes}
    sections = _Template(design, definition._replace(indexes=kept), for_import=for_import).sections
    text = f"{HEADER}\n\n{yaml.document(sections)}"
    if findings := [*_over_quota(design, sections, text)]:
        raise DesignError(findings)
    return text


class _Template:
    """Declares each parameter and condition where it is first used, so that none is unused."""

    def __init__(self, design: Design, definition: TableDefinition, *, for_import: bool) -> None:
        self._design, self._access = design, access_of(design)
        self._parameters: Part = {}
        self._rules: Part = {}
        self._conditions: Part = {}
        self._resources: Part = {}
        self._outputs: Part = {}
        self._add_name()
        if design.sharding:
            self._add_shards(definition)
        else:
            # Under one logical id, a change of type would delete the table.
            self._table_id = table_resource(definition.replicas)
            self._add_table(self._table_id, _ref("TableName"), definition)
            self._output("TableName", "Give it to the client as table_name.", _ref(self._table_id))
            self._output_arns(self._table_id, "", "the table")
        if for_import:
            self._outputs.clear()
        else:
            self._add_policies()

    @property
    def sections(self) -> Part:
        """Those of the template that have anything in them."""
        sections = {
            "AWSTemplateFormatVersion": "2010-09-09",
            "Description": f"DynamoDB table {self._design.name}, and IAM policies for its users",
            "Parameters": self._parameters,
            "Rules": self._rules,
            "Conditions": self._conditions,
            "Resources": self._resources,
            "Outputs": self._outputs,
        }
        return {name: section for name, section in sections.items() if section}

    def _parameter(self, name: str, default: str | int, text: str, **constraints: Any) -> Part:
        kind = "String" if isinstance(default, str) else "Number"
        declared = {"Description": text, "Type": kind, "Default": default, **constraints}
        self._parameters.setdefault(name, declared)
        return _ref(name)

    def _switch(self, name: str, default: bool, text: str) -> str:
        """Gives the name of the condition that it is on."""
        value = self._parameter(name, str(default).lower(), text, AllowedValues=["true", "false"])
        self._conditions[f"{name}IsOn"] = {"Fn::Equals": [value, "true"]}
        return f"{name}IsOn"

    def _if_given(self, name: str, then: Any, otherwise: Any = _NOTHING) -> Part:
        self._conditions[f"Has{name}"] = {"Fn::Not": [_is_empty(name)]}
        return _if(f"Has{name}", then, otherwise)

    def _require(self, name: str, assertion: Part, text: str) -> None:
        self._rules[name] = {"Assertions": [{"Assert": assertion, "AssertDescription": text}]}

    def _output(self, name: str, text: str, value: Any, **more: str) -> None:
        self._outputs[name] = {"Description": text, **more, "Value": value}

    def _output_arns(self, table: str, prefix: str, subject: str) -> None:
        self._output(f"{prefix}TableArn", f"The ARN of {subject}.", _attribute(table, "Arn"))
        if self._design.settings.stream:
            stream = _attribute(table, "StreamArn")
            self._output(f"{prefix}StreamArn", f"The ARN of the stream of {subject}.", stream)

    def _add_name(self) -> None:
        design = self._design
        lengths = range(LONGEST_NAME, len(design.name) - 1, -1)
        longest = next((n for n in lengths if fits(design, self._access, n)), None)
        if longest is None:
            reason = f"A policy would be over IAM's limit of {POLICY_CHARACTERS} characters."
            raise DesignError([_refusal(design, "policy-size", "its policies", reason, SHORTER)])
        text = "The table's name. Changing it makes a new, empty table."
        if design.sharding:
            text = "Any but the default is a prefix of each table's name, and makes new tables."
        self._parameter("TableName", design.name, text, AllowedPattern=NAME, MaxLength=longest)

    def _deployed(self, name: str, before: str = "") -> Part:
        """A shard table's name in this deployment."""
        self._conditions["HasModelName"] = {"Fn::Equals": [_ref("TableName"), self._design.name]}
        plain = _sub(before + name) if before else name
        return _if("HasModelName", plain, _sub(f"{before}${{TableName}}-{name}"))

    def _add_shards(self, definition: TableDefinition) -> None:
        sharding = self._design.sharding
        assert sharding
        if region := next(iter(sharding.tables.values())):
            here = {"Fn::Equals": [_ref("AWS::Region"), region]}
            self._require("InTheModelsRegion", here, f"The model puts its tables in {region}.")
        self._output("TableName", "Give it to the client as table_name.", _ref("TableName"))
        previous = None
        for name in sharding.tables:
            table = _logical_id("Shard", name)
            self._add_table(table, self._deployed(name), definition)
            self._output_arns(table, table, name)
            # AWS asks that tables with indexes be created one after another.
            if previous and definition.indexes:
                self._resources[table]["DependsOn"] = previous
            previous = table
        name = sharding.map_table
        self._add_table("MapTable", self._deployed(name), map_definition_of(self._design))
        self._output("MapTableArn", "The ARN of the shard map.", _attribute("MapTable", "Arn"))

    def _add_table(self, table: str, name: Part, definition: TableDefinition) -> None:
        indexes = {n: self._with_units(index) for n, index in definition.indexes.items()}
        asked = definition._replace(primary=self._with_units(definition.primary), indexes=indexes)
        properties = {"TableName": name, **asked._replace(kms_key_arn=None).parameters()}
        properties.get("StreamSpecification", {}).pop("StreamEnabled", None)
        regional = self._protection(definition)
        if tags := properties.pop("Tags", None):
            regional["Tags"] = sorted(tags, key=lambda tag: tag["Key"])
        if table != "MapTable":
            properties["TimeToLiveSpecification"] = self._expiry(definition)
            classes = ["STANDARD", "STANDARD_INFREQUENT_ACCESS"]
            text = "The table's class."
            kind = self._parameter("TableClass", classes[0], text, AllowedValues=classes)
            regional["TableClass"] = kind
        keys = self._keys()
        encrypted: Part = {"SSEEnabled": True, "SSEType": "KMS"}
        if definition.replicas:
            del properties["DeletionProtectionEnabled"]
            properties["Replicas"] = self._replicas(keys, regional)
        else:
            properties |= regional
            encrypted["KMSMasterKeyId"] = _ref("KmsKeyArn")
        unencrypted = {"SSEEnabled": False}
        properties["SSESpecification"] = self._if_given("KmsKeyArn", encrypted, unencrypted)
        self._resources[table] = {
            "Type": f"AWS::DynamoDB::{table_resource(definition.replicas)}",
            "DeletionPolicy": "Retain",
            "UpdateReplacePolicy": "Retain",
            "Properties": properties,
        }
        if any("${" in text for text in given_texts(self._design)):
            # Outside Fn::Sub it is only text, which cfn-lint takes for a mistake.
            ignored = {"config": {"ignore_checks": ["E1029"]}}
            self._resources[table]["Metadata"] = {"cfn-lint": ignored}

    def _with_units(self, index: IndexDefinition) -> IndexDefinition:
        """With a parameter in place of each number of its capacity."""
        if not index.capacity:
            return index
        prefix = _logical_id("Index", index.name) if index.name else ""
        units: Part = {
            side: self._parameter(
                f"{prefix}{side.title()}Capacity",
                default,
                f"The {side} units a second of {index.name or 'the table'}.",
                MinValue=1,
            )
            for side, default in index.capacity._asdict().items()
        }
        return index._replace(capacity=index.capacity._replace(**units))

    def _protection(self, definition: TableDefinition) -> Part:
        text = "Whether DynamoDB refuses to delete the table."
        protected = self._switch("DeletionProtection", definition.deletion_protection, text)
        text = "Whether the table can be restored to any second of the last 35 days."
        recoverable = self._switch("PointInTimeRecovery", definition.point_in_time_recovery, text)
        return {
            "DeletionProtectionEnabled": _if(protected, True, False),
            "PointInTimeRecoverySpecification": {
                "PointInTimeRecoveryEnabled": _if(recoverable, True, False)
            },
        }

    def _expiry(self, definition: TableDefinition) -> Part:
        if definition.ttl_attribute:
            return {"AttributeName": definition.ttl_attribute, "Enabled": True}
        text = "After TTL is removed from the model: its attribute, to turn it off."
        former = self._parameter("FormerTtlAttribute", "", text)
        return self._if_given("FormerTtlAttribute", {"AttributeName": former, "Enabled": False})

    def _keys(self) -> dict[str | None, str]:
        """The parameter for each region's key. None is the stack's region."""
        settings, pattern = self._design.settings, f"({KMS_KEY_ARN})?"
        text = "The ARN of the key that encrypts the table. Empty: a key that AWS owns."
        self._parameter("KmsKeyArn", settings.kms_key_arn or "", text, AllowedPattern=pattern)
        keys: dict[str | None, str] = {None: "KmsKeyArn"}
        for region in settings.replicas:
            keys[region] = f"KmsKeyArn{region.title().replace('-', '')}"
            text = f"With KmsKeyArn: the ARN of the replica's own key in {region}."
            self._parameter(keys[region], "", text, AllowedPattern=pattern)
        return keys

    def _replicas(self, keys: Mapping[str | None, str], regional: Part) -> list[Part]:
        regions = [region for region in keys if region]
        elsewhere = {"Fn::Not": [{"Fn::Contains": [regions, _ref("AWS::Region")]}]}
        text = f"The replicas are in {listed(regions)}, so the stack must be in another region."
        self._require("OutsideTheReplicasRegions", elsewhere, text)
        for region in regions:
            empty = [_is_empty("KmsKeyArn"), _is_empty(keys[region])]
            alike = [{"Fn::And": empty}, {"Fn::And": [{"Fn::Not": [each]} for each in empty]}]
            text = f"A KMS key serves one region. Give KmsKeyArn and {keys[region]}, or neither."
            self._require(f"{keys[region]}GoesWithKmsKeyArn", {"Fn::Or": alike}, text)
        return [
            {
                "Region": region or _ref("AWS::Region"),
                **regional,
                "SSESpecification": self._if_given(key, {"KMSMasterKeyId": _ref(key)}),
            }
            for region, key in keys.items()
        ]

    def _add_policies(self) -> None:
        wanted = self._switch("CreateIamPolicies", True, "Whether to create the managed policies.")
        for policy in self._access.policies:
            name = f"{camel_case(policy.name)}Policy"
            statements = [
                entry for each in self._access.statements(policy) for entry in self._entries(each)
            ]
            self._resources[name] = {
                "Type": "AWS::IAM::ManagedPolicy",
                "Condition": wanted,
                "Properties": {
                    "Description": _sub(
                        f"{policy.purpose.capitalize()} of DynamoDB table ${{TableName}}"
                    ),
                    "PolicyDocument": {"Version": "2012-10-17", "Statement": statements},
                },
            }
            text = f"The IAM policy to {policy.purpose}."
            self._output(f"{name}Arn", text, _ref(name), Condition=wanted)

    def _entries(self, statement: Statement) -> list[Part]:
        entry: Part = {"Sid": statement.sid, "Effect": "Allow", "Action": list(statement.actions)}
        if statement.on == "key":
            text = "More keys that the policies allow, with commas between, while a key changes."
            pattern = f"({KMS_KEY_ARN}(,{KMS_KEY_ARN})*)?"
            given = self._parameter("OtherKmsKeyArns", "", text, AllowedPattern=pattern)
            through = {"Condition": {"StringLike": {"kms:ViaService": VIA_DYNAMODB}}}
            home, *replicas = self._keys().values()
            own = {"Resource": [_ref(home), *(self._if_given(key, _ref(key)) for key in replicas)]}
            others = {"Sid": "DecryptOtherKeys", "Resource": {"Fn::Split": [",", given]}}
            return [
                self._if_given("KmsKeyArn", entry | own | through),
                self._if_given("OtherKmsKeyArns", entry | others | through),
            ]
        entry["Resource"] = self._arns(statement)
        more = [self._if_on(each, a) for each in statement.optional for a in each.actions]
        entry["Action"] = [*statement.actions, *more]
        return [self._if_on(statement, entry) if statement.switch else entry]

    def _if_on(self, statement: Statement, value: Any) -> Part:
        text = f"Whether the policies for applications allow {listed(statement.actions)}."
        return _if(self._switch(camel_case(str(statement.switch)), False, text), value, _NOTHING)

    def _arns(self, statement: Statement) -> list[Any]:
        if statement.on != "tables":
            return ["*" if statement.on == "anything" else _attribute("MapTable", "Arn")]
        parts, access = statement.parts or ("",), self._access
        tables = [_logical_id("Shard", name) for name in access.lone_tables]
        arns = [
            _sub(f"${{{table}.Arn}}{part}") if part else _attribute(table, "Arn")
            for table in (tables if self._design.sharding else [self._table_id])
            for part in parts
        ]
        for part in parts:
            here = _table_arn("${AWS::Region}")
            arns += (self._deployed(f"{first[:-1]}?{part}", here) for first in access.runs)
            for region in self._design.settings.replicas:
                arns.append(_sub(f"{_table_arn(region)}${{TableName}}{part}"))
        return arns


def _ref(name: str) -> Part:
    return {"Ref": name}


def _attribute(resource: str, name: str) -> Part:
    return {"Fn::GetAtt": [resource, name]}


def _sub(text: str) -> Part:
    """Never for users' text. The names of tables, indexes and regions cannot hold a `$`."""
    return {"Fn::Sub": text}


def _if(condition: str, then: Any, otherwise: Any) -> Part:
    return {"Fn::If": [condition, then, otherwise]}


def _is_empty(parameter: str) -> Part:
    return {"Fn::Equals": [_ref(parameter), ""]}


def _table_arn(region: str) -> str:
    return f"arn:${{AWS::Partition}}:dynamodb:{region}:${{AWS::AccountId}}:table/"


def table_resource(replicas: Collection[str]) -> str:
    """The type of a table's resource, which is also its logical id if it is not sharded."""
    return "GlobalTable" if replicas else "Table"


def camel_case(name: str) -> str:
    return name.title().replace("_", "")


def _logical_id(kind: str, name: str) -> str:
    """It depends on the name alone, since CloudFormation takes a new id for a new resource."""
    if re.fullmatch("[a-z0-9]{1,64}", name):
        return kind + name.capitalize()
    return f"{kind}{re.sub('[_.-]', '', name.title())[:64]}{crc32(name.encode()):08X}"


def _refusal(design: Design, code: str, what: str, reason: str, fix: str) -> Finding:
    summary = f'a CloudFormation stack for table "{design.name}" cannot hold {what}'
    return design.location.finding("error", code, summary, reason, fix)


def _live_text(design: Design) -> Iterator[Finding]:
    for text in given_texts(design):
        for opener, reader in _LIVE_TEXT.items():
            if opener in text:
                reason = f"{reader} takes {opener} for a reference, and puts a value in its place."
                yield _refusal(design, "live-text", repr(text), reason, "Change the text.")


def _several_regions(design: Design) -> Iterator[Finding]:
    regions = design.sharding.table_regions if design.sharding else []
    if len(regions) > 1:
        what, fix = f"shard tables in {listed(regions)}", "Use the Terraform module."
        yield _refusal(design, "several-regions", what, "A stack is in one region.", fix)


def _over_quota(design: Design, sections: Part, text: str) -> Iterator[Finding]:
    counts = [(name.lower(), len(sections.get(name, ())), most) for name, most in _MOST.items()]
    for what, count, most in (*counts, ("bytes", len(text), _MOST_BYTES)):
        if count > most:
            reason, fix = f"A template may have {most}.", "Use the Terraform module."
            yield _refusal(design, "stack-size", f"{count} {what}", reason, fix)
