"""A model as plain data, and a reader that makes the changes that a printed fix asks for."""

import re
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from pydantic import create_model

from singletable import Index, Key, Table

KEY = r"(Key\(.*?\)(?=$|\. |, with|\.$))"


@dataclass
class Entity:
    fields: dict
    keys: list
    options: dict = field(default_factory=dict)

    def key(self, index):
        return next((key for key in self.keys if key.index == index), None)

    def declare(self, key):
        self.keys = [*(each for each in self.keys if each.index != key.index), key]


@dataclass
class Model:
    entities: dict
    patterns: dict = field(default_factory=dict)  # each has "of", the names of its entities
    settings: dict = field(default_factory=dict)
    relations: dict = field(default_factory=dict)  # each a child, a parent and options

    def table(self):
        table = Table("things", **self.settings)
        self.classes = {n: create_model(n, **e.fields) for n, e in self.entities.items()}
        for name, entity in self.entities.items():
            table.entity(*entity.keys, **entity.options)(self.classes[name])
        for name, pattern in self.patterns.items():
            members = reduce(or_, (self.classes[each] for each in pattern["of"]))
            head = {"head": self.classes[pattern["head"]]} if pattern.get("head") else {}
            table.pattern(name, members, **{k: v for k, v in pattern.items() if k != "of"} | head)
        for name, (child, parent, options) in self.relations.items():
            table.relation(name, self.classes[child], self.classes[parent], **options)
        return table

    def follow(self, text, *, entity=None, index=None):
        """`entity` and `index` are those that the finding or the hot key is about."""
        for name in re.findall(r'Add "(\w+)" to Table', text):
            indexes = self.settings.get("indexes", [])
            self.settings = self.settings | {"indexes": [*dict.fromkeys([*indexes, name])]}
        for attribute in re.findall(r"of its own, in place of (\w+)\.", text):
            self._replace(index, attribute)
        for owner, template in re.findall(r"[Gg]ive (\w+) the partition key (.+?)\.(?:\s|$)", text):
            if old := self.entities[owner].key(index):
                new = Key(tuple(template.split(", ")), old.sk or None, index=index, when=old.when)
                self.entities[owner].declare(new)
        given = rf"(?:Add(?: to (\w+))?: |Give (\w+)(?: its own \w+: )?) {KEY}"
        for added, changed, source in re.findall(given, text, re.MULTILINE):
            self.entities[added or changed or entity].declare(eval(source, {"Key": Key}))
        for name, chosen in re.findall(r'Give "(\w+)" index="(\w+)"', text):
            self.patterns[name] = self.patterns[name] | {"index": chosen}
        for owner, names in re.findall(r"(\w+) then needs a pattern apart from (.+?)\.", text):
            for name in re.split(", | and ", names):
                whole = self.patterns.pop(name)
                self.patterns[f"{name}_{owner.lower()}"] = whole | {"of": [owner]}
                if rest := [each for each in whole["of"] if each != owner]:
                    self.patterns[name] = whole | {"of": rest}

    def _replace(self, name, attribute):
        if name is None:
            self.settings = self.settings | {"pk": "spread"}
            return
        indexes = list(self.settings["indexes"])
        old = next(each for each in indexes if getattr(each, "name", None) == name)
        pk = tuple("spread" if getattr(a, "name", a) == attribute else a for a in old.pk)
        indexes[indexes.index(old)] = Index(name, pk=pk, sk=old.sk)
        self.settings = self.settings | {"indexes": indexes}
