"""`singletable design`."""

import json
import subprocess
import sys
from collections import Counter
from importlib.machinery import SourceFileLoader
from itertools import starmap
from pathlib import Path
from types import CodeType
from typing import Annotated, Any

import typer
from pydantic_core import to_jsonable_python

from singletable.capacity.design_load import DesignLoad
from singletable.cli.arguments import JsonOption, ModelArgument
from singletable.cli.files import write_together
from singletable.cli.models import Model, load_model
from singletable.cli.output import note, show, show_json, show_table
from singletable.compiler.compile import check, compile_table
from singletable.compiler.design import Design, EntityDesign, KeyDesign, Plan
from singletable.compiler.explain import fan_out, key_condition, membership, remarks, request_count
from singletable.compiler.findings import counted, key_declaration, listed
from singletable.compiler.hot_keys import shard_slots
from singletable.designer import Answer, Proposal, design_keys
from singletable.emit.declarations import Uneditable, edited_sources
from singletable.errors import CommandFailed, TrafficError
from singletable.runtime import EntityItems, count_write
from singletable.schema.arguments import shown
from singletable.schema.table import Table

LEAST = "Among the keys that design tries, no fewer indexes will do"
NOT_PROVED = "This is the best that was found within the search's budget. It is not proved least."


def command(
    model: ModelArgument = None,
    write: Annotated[bool, typer.Option("--write", help="Put the keys into the model.")] = False,
    traffic: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Weigh keys by their traffic, and keep them cool."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find the best keys for the model's access patterns. Declared keys stay as they are."""
    loaded = load_model(model)
    load = DesignLoad(traffic) if traffic else None
    answer = design_keys(loaded.table, load)
    designed = answer.proposal.applied(loaded.table)
    record = _record(compile_table(designed), answer)
    show_json(record) if as_json else _show(record, answer.proposal)
    for warning in check(designed):
        note(warning.message)
    _note_heat(compile_table(designed), load) if load else _note_shards(answer.proposal)
    _note_primary_shards(compile_table(designed), answer.proposal)
    _note_projections(compile_table(designed), answer.proposal)
    if write and any(answer.proposal):
        files = _write(model, loaded, answer, designed)
        note(f"Wrote {listed(map(shown, files))}. Next: singletable build")
    elif any(answer.proposal) and not as_json:
        note("--write puts this into the model.")


def _note_shards(proposal: Proposal) -> None:
    if any(":shard" in key.partition[0] for key in proposal.keys):
        note(
            "A key with :shard is spread over that many partitions, since one would take all its "
            "writes. A query sends a request to each. --traffic finds how many it needs, and an "
            "entity with small=True needs none."
        )


def _note_primary_shards(design: Design, proposal: Proposal) -> None:
    keyed = {key.entity for key in proposal.keys if key.index is None}
    for entity in design.entities.values():
        if entity.label in keyed and shard_slots(entity.primary):
            note(
                f"The primary key of {entity.label} has shards, which only a migration can change. "
                "Its id has too few values, or a pattern with consistent=True needs them."
            )


def _note_projections(design: Design, proposal: Proposal) -> None:
    for name in (each for each in proposal.indexes if each not in proposal.projections):
        plans = (plan for plan in design.plans.values() if plan.index_design.name == name)
        if partial := [f'"{plan.name}"' for plan in plans if plan.returns]:
            note(
                f"{name} copies whole items, though {listed(partial)} returns less. If they are "
                "large, declare an Index with a projection for that, and its Key."
            )


def _note_heat(design: Design, load: DesignLoad) -> None:
    try:
        rows = load.rows(design)
    except TrafficError as lacking:
        return note(f"Whether a key is hot is not known:\n{lacking}")
    for row in rows:
        if row.cure:
            note(
                f"{listed(row.templates)} is hot, at {row.saturation:.0%} of its limit, and no key "
                f"that design may write is cooler. {row.cure.advice}"
            )
    return None


def _record(design: Design, answer: Answer) -> dict[str, Any]:
    new = {(key.entity, key.index) for key in answer.proposal.keys}
    keys = [(e.label, at, key) for e in design.entities.values() for at, key in e.keys.items()]
    return {
        "indexes": [*design.indexes],
        "new_indexes": answer.proposal.indexes,
        "projections": {n: i.included for n, i in design.indexes.items() if i.projection != "ALL"},
        "keys": [
            {
                "entity": label,
                "index": index,
                "partition": [*map(str, key.partition)],
                "sort": [*map(str, key.sort)],
                "when": to_jsonable_python(key.when),
                "new": (label, index) in new,
            }
            for label, index, key in keys
            if not key.implied
        ],
        "patterns": [
            {
                "name": plan.name,
                "index": plan.index_design.name,
                "key_condition": key_condition(plan),
                "fan_out": fan_out(plan),
                "only_where": next(
                    (membership(k) for k in plan.keys if _misses_items(plan, k)), None
                ),
                "remarks": remarks(plan),
                "requests": request_count(plan),
                "needs_index_argument": plan.name in answer.proposal.named,
            }
            for plan in design.plans.values()
        ],
        "writes": {entity.label: _writes(design, entity) for entity in design.entities.values()},
        "proved_least": answer.is_proved,
        "why_no_fewer": answer.why_no_fewer,
    }


def _misses_items(plan: Plan, key: KeyDesign) -> bool:
    return not plan.through and key.leaves_out(plan.by, plan.when)


def _writes(design: Design, entity: EntityDesign) -> dict[str, Any]:
    """What creating one item writes besides it, at most."""
    count = count_write(EntityItems(design, entity), "create", (), (), lambda _: False, alone=True)
    return {
        "index_entries": len(entity.keys) - 1,
        "guards": sum(count.guards[name] for name in entity.unique),
        "parents": sum(count.parents.values()),
        "for_each_member": Counter(rule.field for rule in entity.member_rules.values()),
    }


def _show(record: dict[str, Any], proposal: Proposal) -> None:
    if new := proposal.keys:
        rows = ((k.entity, key_declaration(k.partition, k.sort, k.index, when=k.when)) for k in new)
        show_table(["Entity", "New key"], rows)
        show()
    show_table(["Pattern", "Index", "Requests", "Key condition"], map(_row, record["patterns"]))
    show()
    show_table(["Entity", "A create writes"], starmap(_writes_row, record["writes"].items()))
    index_keys = counted(sum(bool(key["index"]) for key in record["keys"]), "index key")
    show(f"\n{counted(len(record['indexes']), 'index', 'indexes')} and {index_keys}.")
    if proposal.indexes:
        show(f"New in Table(indexes=[...]): {listed(map(proposal.declaration, proposal.indexes))}.")
    if record["why_no_fewer"]:
        show(f"{LEAST}: {record['why_no_fewer']}")
    if not record["proved_least"]:
        show(NOT_PROVED)
    elif not any(proposal):
        show("The declared keys serve every pattern.")


def _row(pattern: dict[str, Any]) -> tuple[str, str, str, str]:
    index = pattern["index"] or "table"
    text = pattern["key_condition"]
    text += f", over {pattern['fan_out']}" if pattern["fan_out"] else ""
    text += f", for items where {pattern['only_where']}" if pattern["only_where"] else ""
    index = f'index="{index}"' if pattern["needs_index_argument"] else index
    return pattern["name"], index, str(pattern["requests"]), ", ".join([text, *pattern["remarks"]])


def _writes_row(label: str, writes: dict[str, Any]) -> tuple[str, str]:
    nouns = {
        "index_entries": ("index entry", "index entries"),
        "guards": ("guard", "guards"),
        "parents": ("parent", "parents"),
    }
    others = [counted(writes[kind], *words) for kind, words in nouns.items() if writes[kind]]
    others += (f"{n} for each of its {field}" for field, n in writes["for_each_member"].items())
    return label, " + ".join(["1 item", *others])


def _write(argument: str | None, model: Model, answer: Answer, designed: Table) -> list[Path]:
    try:
        texts = edited_sources(model.table, answer.proposal)
        # In a process of its own, which has imported none of the model's modules yet.
        program = [sys.executable, "-P", "-c", f"from {__name__} import try_out; try_out()"]
        asked = json.dumps([argument, {str(path): text for path, text in texts.items()}])
        tried = subprocess.run(program, input=asked.encode(), capture_output=True, check=False)
        if tried.stdout.splitlines()[-1:] != [_outline(designed).encode()]:
            raise Uneditable("with the edits, it does not declare this design")
    except Uneditable as reason:
        raise CommandFailed(
            f"the model was not changed, since {reason}. Put in the keys above by hand."
        ) from None
    write_together(texts)
    return [*texts]


def _outline(table: Table) -> str:
    return json.dumps(_record(compile_table(table), Answer(Proposal(), True, None)))


def try_out() -> None:
    """Prints the outline of a model as it would be with new texts for some of its files."""
    argument, texts = json.load(sys.stdin)
    from_disk = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if loader.path not in texts:
            return from_disk(loader, name)
        return compile(texts[loader.path].encode(), loader.path, "exec", dont_inherit=True)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    show(f"\n{_outline(load_model(argument).table)}")
