"""`singletable describe`."""

from typing import Annotated, Any

import typer

from singletable.cli.arguments import JsonOption, ModelArgument
from singletable.cli.models import Model, load_models
from singletable.cli.output import show, show_json, show_table
from singletable.compiler import explain
from singletable.compiler.design import Design, IndexDesign, KeyDesign, Plan, RelationDesign
from singletable.compiler.sharding.design import (
    ShardingDesign,
    shards_text,
    strategy_text,
    tables_reached,
)
from singletable.emit.markdown import render_markdown
from singletable.emit.outline import prefix_rules, relation_summary


def command(
    model: ModelArgument = None,
    as_json: JsonOption = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print a Markdown page with a Mermaid diagram.")
    ] = False,
) -> None:
    """Print the design's indexes, prefixes, keys and access patterns."""
    if as_json and markdown:
        raise typer.BadParameter("choose --json or --markdown.")
    models = load_models(model)
    if markdown:
        show("\n".join(render_markdown(each.design) for each in models), end="")
        return
    descriptions = [_description(each) for each in models]
    if as_json:
        show_json(descriptions)
        return
    for description in descriptions:
        _show_tables(description)


def _description(model: Model) -> dict[str, Any]:
    design = model.design
    return {
        "model": model.label,
        "table": design.name,
        "sharding": _sharding(design.sharding) if design.sharding else None,
        "indexes": [_index(index) for index in design.all_indexes],
        "prefixes": [
            {
                "prefix": rule.prefix,
                "templates": rule.templates,
                "entities": [entity.label for entity in rule.entities],
            }
            for rule in prefix_rules(design)
        ],
        "entities": [
            {
                "name": entity.label,
                "stored_name": entity.name,
                "keys": [_key(key) for key in entity.keys.values()],
                "unique": {name: rule.template.source for name, rule in entity.unique.items()},
                "version": entity.version,
                "ttl": entity.ttl,
                "reference": entity.reference,
            }
            for entity in design.entities.values()
        ],
        "relations": [_relation(design, each) for each in design.relations],
        "patterns": [_pattern(design, plan) for plan in design.plans.values()],
    }


def _relation(design: Design, relation: RelationDesign) -> dict[str, Any]:
    return {
        "name": relation.name,
        "child": design.entities[relation.child].label,
        "parent": design.entities[relation.parent].label,
        "via": dict(relation.via),
        "on_delete": relation.on_delete,
        "totals": [total.field for total in relation.totals],
        "copies": dict(relation.copies),
        "enforced": relation.enforced,
        "summary": relation_summary(design, relation),
    }


def _sharding(sharding: ShardingDesign) -> dict[str, Any]:
    return {
        "strategy": strategy_text(sharding),
        "map_table": sharding.map_table,
        "tables": [
            {
                "name": name,
                "region": region,
                "shards": [shard for shard, table in sharding.placement.items() if table == name],
            }
            for name, region in sharding.tables.items()
        ],
    }


def _index(index: IndexDesign) -> dict[str, Any]:
    return {
        "index": index.name,
        "partition": [attribute._asdict() for attribute in index.partition],
        "sort": [attribute._asdict() for attribute in index.sort],
        "local": index.local,
        "projection": index.projection,
        "included": index.included,
    }


def _key(key: KeyDesign) -> dict[str, Any]:
    return {
        "index": key.index_design.name,
        "partition": [template.source for template in key.partition],
        "sort": [template.source for template in key.sort],
        "only_while": explain.membership(key),
    }


def _pattern(design: Design, plan: Plan) -> dict[str, Any]:
    return {
        "name": plan.name,
        "entities": [entity.label for entity in plan.entities],
        "returns": plan.returns.model.__name__ if plan.returns else None,
        "one": plan.one,
        "by": plan.arguments,
        "optional": plan.optional,
        "range": plan.range,
        "index": plan.index_design.name,
        "key_condition": explain.key_condition(plan),
        "fan_out": explain.fan_out(plan),
        "remarks": explain.remarks(plan),
        "reaches": tables_reached(design, plan),
    }


def _tables_of(description: dict[str, Any]) -> dict[str, list[dict[str, str]]]:
    """By title, the rows of each table that is printed."""
    entities, sharding = description["entities"], description["sharding"]
    return {
        "Tables": [
            {
                "Table": each["name"],
                "Region": each["region"],
                "Starts with shards": shards_text(each["shards"]),
            }
            for each in (sharding["tables"] if sharding else ())
        ],
        "Indexes": [
            {
                "Index": (each["index"] or "table") + (" (local)" if each["local"] else ""),
                "Partition key": ", ".join(map(_attribute, each["partition"])),
                "Sort key": ", ".join(map(_attribute, each["sort"])),
                "Projection": " ".join([each["projection"], *each["included"]]),
            }
            for each in description["indexes"]
        ],
        "Prefixes": [
            {
                "Prefix": each["prefix"],
                "Templates": ", ".join(each["templates"]),
                "Entities": ", ".join(each["entities"]),
            }
            for each in description["prefixes"]
        ],
        "Keys": [
            {
                "Entity": entity["name"],
                "Index": key["index"] or "table",
                "Partition key": ", ".join(key["partition"]),
                "Sort key": ", ".join(key["sort"]),
                "Only while": key["only_while"],
            }
            for entity in entities
            for key in entity["keys"]
        ],
        "Unique values": [
            {"Name": name, "Entity": entity["name"], "Value": template}
            for entity in entities
            for name, template in entity["unique"].items()
        ],
        "Relations": [
            {"Name": e["name"], "Child": e["child"], "Parent": e["parent"], "Keeps": e["summary"]}
            for e in description["relations"]
        ],
        "Access patterns": [
            {
                "Pattern": each["name"],
                "Returns": ("one " if each["one"] else "")
                + (each["returns"] or " | ".join(each["entities"])),
                "Index": each["index"] or "table",
                "Key condition": each["key_condition"],
                "Fan-out": each["fan_out"],
                "Also": ", ".join(each["remarks"]),
                "Reaches": each["reaches"],
            }
            for each in description["patterns"]
        ],
    }


def _show_tables(description: dict[str, Any]) -> None:
    entities, sharding = description["entities"], description["sharding"]
    show(f'Table "{description["table"]}", from {description["model"]}')
    if sharding:
        show(f"Sharding: {sharding['strategy']}")
    if copied := [entity["name"] for entity in entities if entity["reference"]]:
        show(f"Copied to every table: {', '.join(copied)}")
    show()
    for title, rows in _tables_of(description).items():
        if rows:
            headers = [header for header in rows[0] if any(row[header] for row in rows)]
            show_table(headers, ([row[header] for header in headers] for row in rows), title)
            show()


def _attribute(attribute: dict[str, str]) -> str:
    return f"{attribute['name']} ({attribute['type']})"
