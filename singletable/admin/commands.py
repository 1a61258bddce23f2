"""Commands as steps print them: with the options that the user gave, so they run as they are."""

import shlex
from collections.abc import Mapping
from typing import NamedTuple

TABLE = ("env", "table_name")
SCAN = (*TABLE, "segments", "read_rate")
OPTIONS = {
    "build": ("lock",),
    "diff": ("lock", "functions", "deployed_with"),
    "status": ("lock", "functions", "deployed_with", *SCAN),
    "migrate": ("lock", "functions", *SCAN, "write_rate"),
    "audit": (*SCAN, "write_rate"),
    "shards": TABLE,
}


class Invocation(NamedTuple):
    """The argument and the options of the command that is running. None stands for not given."""

    model: str | None = None
    options: Mapping[str, object] = {}

    def but(self, **options: object) -> "Invocation":
        """With other values for these options."""
        return self._replace(options={**self.options, **options})

    def command(self, name: str, *flags: str) -> str:
        """In backticks, with those of the options that this command takes."""
        words = ["singletable", name, *filter(None, [self.model])]
        for option in OPTIONS[name]:
            if (value := self.options.get(option)) is not None:
                words += [f"--{option.replace('_', '-')}", str(value)]
        return f"`{shlex.join([*words, *flags])}`"


PLAIN = Invocation()
