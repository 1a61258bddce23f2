"""The model that `export` recorded in a Workbench file, with what was added to it since."""

from pydantic import PydanticUserError

from singletable.admin.importer import field_types
from singletable.admin.importer.names import field_name
from singletable.admin.importer.trial import Trial
from singletable.compiler.names import unused
from singletable.formats.draft import EntityDraft, FieldDraft, ModelDraft, TableOutline
from singletable.formats.workbench_export import MARKER, recorded_draft
from singletable.runtime import classify


def restored(table: TableOutline, notes: list[str]) -> ModelDraft | None:
    """None if there is no record, or the file has outgrown it."""
    if MARKER not in table.description:
        return None
    draft = recorded_draft(table.description)
    if draft and {f.name for f in table.facets} == {entity.label for entity in draft.entities}:
        entities = tuple(_with_new_attributes(table, draft, each) for each in draft.entities)
        draft = draft.model_copy(update={"entities": entities})
        if _still_fits(table, draft):
            notes.append(
                "The model is the one that was exported. Validators, constraints, computed "
                "defaults, sharding and deployment settings were not part of the file."
            )
            return draft
    notes.append("The file has changed since it was exported, so its model is guessed afresh.")
    return None


def _with_new_attributes(
    table: TableOutline, draft: ModelDraft, entity: EntityDraft
) -> EntityDraft:
    facet = next(facet for facet in table.facets if facet.name == entity.label)
    indexes = (table.primary, *table.indexes, *draft.local_indexes)
    known = {name for index in indexes for name, _ in index.attributes}
    known |= {field.attribute for field in entity.fields}
    fields = {field.name: field for field in entity.fields}
    for attribute in facet.attributes:
        if attribute not in {*known, draft.type_attribute, draft.ttl_attribute}:
            name = unused(field_name(attribute), {*fields, *known})
            kind = field_types.nullable(
                field_types.DECLARED.get(table.attributes.get(attribute, ""), field_types.ANY)
            )
            fields[name] = FieldDraft(name=name, attribute=attribute, kind=kind, optional=True)
    return entity.model_copy(update={"fields": tuple(fields.values())})


def _still_fits(table: TableOutline, draft: ModelDraft) -> bool:
    try:
        trial = Trial(table, draft)
    except (
        PydanticUserError,
        SyntaxError,
        NameError,
        TypeError,
        ValueError,
        ArithmeticError,
        KeyError,
    ):
        # The record was edited into something that is no model.
        return False
    if trial.errors:
        return False
    for facet in table.facets:
        entity = next(each for each in trial.design.entities.values() if each.label == facet.name)
        templates = entity.primary.templates
        if facet.aliases != {name: template.source for name, template in templates.items()}:
            return False
        listed = trial.design.key_attributes.keys() & facet.attributes
        if not listed <= {name for key in entity.keys.values() for name in key.templates}:
            return False
    for item, facet_name, _ in table.samples:
        found = classify(trial.design, item).entity
        # An exported item that lacks an index's keys is a gap in the data, not another model.
        if trial.fault(found, item, trial.design.key_attributes) if found else facet_name:
            return False
    return True
