"""A design as Markdown, with a Mermaid diagram, for a repository's docs."""

import re

from singletable.compiler import explain
from singletable.compiler.design import Design
from singletable.compiler.sharding.design import strategy_text, tables_reached
from singletable.emit import outline
from singletable.emit.environment import template_environment
from singletable.emit.relations import Relation, relations_to_draw


def render_markdown(design: Design) -> str:
    """The same text for the same design. Names and docstrings never become markup."""
    environment = template_environment("markdown", text=_text, code=_code, quoted=_quoted)
    relations = relations_to_draw(design)
    related = {entity.name for relation in relations for entity in relation[:2]}
    return environment.get_template("design.md.j2").render(
        design=design,
        indexes=design.all_indexes,
        relations=relations,
        loners=[entity for entity in design.entities.values() if entity.name not in related],
        connector=_connector,
        outline=outline,
        explain=explain,
        strategy_text=strategy_text,
        tables_reached=tables_reached,
    )


def _text(text: str) -> str:
    """One line of prose. An underscore inside a word is no markup, and stays readable."""
    line = re.sub(r"[\\`*\[\]<>|&~$#]|(?<!\w)_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"^(\d*)([-+=.)])", r"\1\\\2", line)


def _code(text: str) -> str:
    """A code span that is safe in a table's cell."""
    line = " ".join(str(text).splitlines()).replace("|", r"\|")
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    padding = " " if "`" in line else ""
    return f"{fence}{padding}{line}{padding}{fence}" if line else ""


def _quoted(name: str) -> str:
    """In quotes, so that Mermaid takes no name for one of its keywords."""
    return '"' + re.sub(r"\W", "_", name) + '"'


def _connector(relation: Relation) -> str:
    parent = "|o" if relation.optional else "||"
    return parent + ("--" if relation.together else "..") + ("o{" if relation.many else "o|")
