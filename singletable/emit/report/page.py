"""The report: one file, which asks for nothing else and runs only its own script."""

from base64 import b64encode
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from datetime import datetime
from hashlib import sha256
from importlib.resources import files
from pathlib import PurePath
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from singletable import limits
from singletable.capacity.estimate import Estimate
from singletable.capacity.heat import RANKS, Heat
from singletable.codec.wire import Item
from singletable.compiler import explain
from singletable.compiler.design import Design, Plan
from singletable.compiler.names import client_name
from singletable.compiler.sharding.design import shards_text, strategy_text, tables_reached
from singletable.emit import outline
from singletable.emit.environment import template_environment
from singletable.emit.relations import relations_to_draw
from singletable.emit.report import diagram, figures, prose
from singletable.emit.report.highlights import Highlights
from singletable.emit.report.masks import MASK, is_masked
from singletable.emit.report.sample import ReportSample
from singletable.errors import Finding

SCRIPTS = ("report.js", "items.js", "explorer.js")
HEAT_STEPS = (0.01, 0.1, 0.25, 0.5, 0.75, 1)


def render_report(
    design: Design,
    findings: Sequence[Finding] = (),
    items: Iterable[Item] | None = None,
    estimate: Estimate | None = None,
    recorded: Heat | None = None,
    now: datetime | None = None,
    sample_warnings: Sequence[str] = (),
) -> str:
    """The same page for the same inputs. Users' names, docstrings and data stay text.

    Items' expiry is judged at `now`, or else by the clock.
    """
    environment = template_environment(
        "report",
        number=figures.number,
        rough=figures.rough,
        dollars=figures.dollars,
        price=figures.price,
        percent=figures.percent,
        byte_size=figures.byte_size,
        moment=figures.moment,
        heat_step=lambda saturation: bisect_left(HEAT_STEPS, saturation),
        file_name=_file_name,
        blocks=prose.blocks_of,
    )
    style, script = _asset("report.css"), "".join(map(_asset, SCRIPTS))
    relations = relations_to_draw(design)
    sample = None if items is None else ReportSample(design, items, now)
    return environment.get_template("page.html.j2").render(
        design=design,
        indexes=design.all_indexes,
        numbers={name: number for number, name in enumerate(design.entities)},
        client=client_name(design),
        findings=findings,
        relations=relations,
        drawings=diagram.draw(design, relations),
        sample=sample,
        sample_warnings=sample_warnings,
        sample_json=sample and htmlsafe_json_dumps(_data(design, sample), separators=(",", ":")),
        estimate=estimate,
        heats=[heat for heat in (estimate and estimate.heat, recorded) if heat],
        ranks=RANKS,
        heat_steps=HEAT_STEPS,
        style=style,
        script=script,
        policy=(
            f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
            "img-src data:; base-uri 'none'; form-action 'none'"
        ),
        outline=outline,
        explain=explain,
        strategy_text=strategy_text,
        tables_reached=tables_reached,
        shards_text=shards_text,
        limits=limits,
    )


def _data(design: Design, sample: ReportSample) -> dict[str, Any]:
    patterns = Highlights(design, sample).as_json()
    for plan, pattern in zip(design.plans.values(), patterns, strict=True):
        _mask_arguments(plan, [call[0] for call in pattern["calls"]])
    return {**sample.as_json(), "patterns": patterns}


def _mask_arguments(plan: Plan, calls: list[list[str]]) -> None:
    """A private argument's values are numbered, so that the reader can still choose among them."""
    for place, name in enumerate(plan.arguments):
        if not any(is_masked(entity, name) for entity in plan.entities):
            continue
        numbers: dict[str, int] = {}
        for arguments in calls:
            arguments[place] = f"{MASK} {numbers.setdefault(arguments[place], len(numbers) + 1)}"


def _asset(name: str) -> str:
    return (files("singletable.emit") / "templates" / "report" / name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"sha256-{b64encode(sha256(text.encode()).digest()).decode()}"


def _file_name(path: str) -> str:
    """A path outside the project would tell of the machine that wrote the page."""
    pure = PurePath(path)
    return pure.name if pure.is_absolute() else pure.as_posix()
