"""`singletable report`."""

from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

import singletable
from singletable.capacity.estimate import Estimate, estimate_file
from singletable.capacity.heat import Heat
from singletable.capacity.recorded_heat import recorded_heat
from singletable.capacity.sizes import ENVELOPE_BYTES
from singletable.cli.arguments import JsonOption, ModelArgument
from singletable.cli.files import write_together
from singletable.cli.models import load_model
from singletable.cli.output import note, printable, show, show_json, show_table
from singletable.cli.reading import reads_data
from singletable.codec.formed import Plaintext
from singletable.codec.privacy import BadValue
from singletable.codec.wire import Wire
from singletable.compiler.design import Design
from singletable.emit.report.figures import byte_size, dollars, number, percent, rough
from singletable.emit.report.page import render_report
from singletable.emit.report.stale_keys import stale_key_warnings
from singletable.errors import CommandFailed
from singletable.formats.rows import Reading, Row, distinct_rows
from singletable.schema.arguments import shown

MOST_SAMPLE_ITEMS = 50_000
HOTTEST_SHOWN = 5


def _file(flag: str, help: str) -> Any:
    return typer.Option(flag, metavar="FILE", help=help, show_default=False, dir_okay=False)


@reads_data
def command(
    reading: Reading,
    model: ModelArgument = None,
    out: Annotated[Path | None, _file("--out", "The HTML page to write.")] = None,
    sample: Annotated[
        list[Path] | None, _file("--sample", "Items, in any form that load takes. Repeatable.")
    ] = None,
    traffic_files: Annotated[
        list[Path] | None, _file("--traffic", "Calls and item counts, in TOML.")
    ] = None,
    request_files: Annotated[
        list[Path] | None, _file("--requests", "What a Recorder wrote.")
    ] = None,
    now: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Judge the sample's expiry at this time, not the clock's."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write the design as an HTML page, with its cost and hot keys."""
    traffic, requests = _one(traffic_files, "--traffic"), _one(request_files, "--requests")
    if not (traffic or requests):
        _require_page(out, as_json)
    judged_at = None if now is None else _moment(now, reading)
    loaded = load_model(model)
    _refuse_own_input(out, [loaded.file, *(sample or ()), traffic, requests])
    design = loaded.design
    rows = _sample_rows(design, sample or [], reading)
    warnings = stale_key_warnings(design, (row.item for row in rows if row.verbatim))
    readable = (row.item for row in rows if row.entity)
    estimate = estimate_file(design, traffic, readable) if traffic else None
    recorded = recorded_heat(design, requests) if requests else None
    if out:
        findings = singletable.check(loaded.table)
        items = [row.item for row in rows] if sample else None
        page = render_report(design, findings, items, estimate, recorded, judged_at, warnings)
        write_together({out: page}, private=bool(sample or requests))
    if as_json:
        _show_as_json(design.name, estimate, recorded)
    else:
        _show_figures(estimate, recorded)
    for warning in warnings:
        note(f"warning: {warning}")
    if out:
        note(f"wrote {shown(out)}")


def _require_page(out: Path | None, as_json: bool) -> None:
    if as_json or not out:
        wanted = "--json prints figures" if as_json else "give --out for a page; figures come"
        raise typer.BadParameter(f"{wanted} from --traffic or --requests.")


def _refuse_own_input(out: Path | None, inputs: list[Path | None]) -> None:
    if out and out.exists() and any(p and p.exists() and out.samefile(p) for p in inputs):
        raise typer.BadParameter("it names one of the report's own inputs.", param_hint="--out")


def _show_as_json(table: str, estimate: Estimate | None, recorded: Heat | None) -> None:
    figures = {"estimate": estimate and asdict(estimate), "recorded": recorded and asdict(recorded)}
    show_json({"table": table, **figures})


def _show_figures(estimate: Estimate | None, recorded: Heat | None) -> None:
    if estimate:
        _show_estimate(estimate)
        _show_heat(estimate.heat)
    if estimate and recorded:
        show()
    if recorded:
        _show_heat(recorded)


def _one(files: list[Path] | None, option: str) -> Path | None:
    """Left to itself, an option that is given twice drops its first file."""
    if files and len(files) > 1:
        raise typer.BadParameter("it takes one file; join them.", param_hint=option)
    return files[0] if files else None


def _moment(text: str, reading: Reading) -> datetime:
    """A time is read as one in the sample is."""
    try:
        moment = reading.spelling.moment(text)
        if moment.tzinfo is None:
            raise BadValue(text, "has no zone; write it like 2026-03-01T09:30Z, or give --timezone")
        return moment.astimezone(UTC)
    except (BadValue, OverflowError) as fault:
        raise typer.BadParameter(f"{fault}.", param_hint="--now") from None


def _sample_rows(design: Design, files: list[Path], reading: Reading) -> list[Row]:
    """The page masks encrypted values, so it takes no keyring and opens none."""
    rows: list[Row] = []
    for place, row in distinct_rows(design, files, reading._replace(encrypts=False)):
        if len(rows) == MOST_SAMPLE_ITEMS:
            earlier = " with the files before it" if place.file != files[0] else ""
            raise CommandFailed(
                f"{shown(place.file)} holds over {MOST_SAMPLE_ITEMS:,} items{earlier}, the most "
                "that a page shows"
            )
        rows.append(row._replace(item={name: _as_sealed(wire) for name, wire in row.item.items()}))
    return rows


def _as_sealed(wire: Wire) -> Wire:
    """In place of a value that was not encrypted, zeros of the size that it would have."""
    content = wire.get("B")
    return {"B": bytes(len(content) + ENVELOPE_BYTES)} if isinstance(content, Plaintext) else wire


def _show_estimate(estimate: Estimate) -> None:
    show(f"{number(estimate.requests_per_second)} requests a second on average\n")
    show_table(
        ["Index", "Read units/s", "Write units/s", "Storage"],
        [
            (load.name, number(load.read_units), number(load.write_units), byte_size(load.bytes))
            for load in estimate.indexes
        ],
    )
    totals = dollars(estimate.on_demand.total), dollars(estimate.provisioned.total)
    show(f"\nA month: {totals[0]} on demand, {totals[1]} provisioned")
    show(printable(f"At {estimate.prices['source']}"))
    if guessed := [size.name for size in estimate.entities if size.bytes_source == "guessed"]:
        show(f"Sizes guessed, for want of bytes or a sample: {', '.join(guessed)}")
    if estimate.uncounted:
        show(f"Not counted: {', '.join(estimate.uncounted)}")
    show()


def _show_heat(heat: Heat) -> None:
    source = "Forecast" if heat.source == "traffic" else "Recorded"
    show(f"{source} heat, at a peak of {number(heat.requests_per_second)} requests a second\n")
    rows = [row for place, row in enumerate(heat.rows) if place < HOTTEST_SHOWN or row.cure]
    show_table(
        ["Index", "Busiest key", "Read/s", "Write/s", "Load", "Full at requests/s"],
        [
            (
                row.index,
                row.keys[0].key or row.templates[0],
                number(row.keys[0].read),
                number(row.keys[0].write),
                percent(row.saturation),
                rough(row.limit_at) if row.limit_at else "",
            )
            for row in rows
        ],
    )
    for row in rows:
        if row.cure:
            show()
            show(printable(f"{row.templates[0]} in {row.index} is hot, led by {row.calls[0]}."))
            show(printable(row.cure.advice))
    for text in (*heat.warnings, *heat.notes):
        show(f"\n{printable(text)}")
