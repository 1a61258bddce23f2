"""What a traffic file tells the designer: what is used most, and how hot a key would be."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from singletable.capacity.estimate import estimate_of
from singletable.capacity.heat import HeatRow
from singletable.capacity.sizes import Populations
from singletable.capacity.traffic import Mistakes, problems_in, read_traffic
from singletable.compiler.design import Design
from singletable.errors import TrafficError


class DesignLoad:
    """A traffic file, as the designer weighs keys by it. Raises TrafficError."""

    def __init__(self, path: Path) -> None:
        self._path, self._traffic = path, read_traffic(path)

    def writes(self, design: Design) -> dict[str, float]:
        # The counts of items may name indexes that are yet to be designed.
        census = Populations(design, self._traffic.model_copy(update={"items": {}}), (), Mistakes())
        rates = dict.fromkeys(design.entities, 0.0)
        for name, call in self._traffic.writes.items():
            for step in call.transaction or [call]:
                for operation, label in step.operations:
                    with problems_in(self._path):
                        entity = census.entity(label, f"writes.{name}.{operation}")
                    if operation != "require":
                        rates[entity.name] += call.per_second * step.count
        return rates

    def reads(self) -> dict[str, float]:
        rates: dict[str, float] = defaultdict(float)
        for name, call in self._traffic.reads.items():
            if not (call.get or call.transaction):
                rates[call.pattern or name] += call.per_second
        return rates

    def crowded(self, design: Design) -> set[tuple[str, str | None]]:
        return {
            (key.entity, key.index)
            for row in self._hot_rows(design)
            if row.cure and row.cure.spreading
            for key in row.cure.spreading.keys
            if (key.index or "table") == row.index
        }

    def excess(self, design: Design) -> float:
        return sum(row.saturation - 1 for row in self._hot_rows(design))

    def _hot_rows(self, design: Design) -> list[HeatRow]:
        """None where the file gives rates alone. The command says so."""
        with suppress(TrafficError):
            return [row for row in self.rows(design) if row.cure]
        return []

    def rows(self, design: Design) -> tuple[HeatRow, ...]:
        with problems_in(self._path):
            return estimate_of(design, self._traffic).heat.rows

    def heat(self, design: Design, index: str | None, template: str) -> float:
        """1 where the busiest key reaches `utilization` at the peak."""
        own = (
            r
            for r in self.rows(design)
            if r.index == (index or "table") and template in r.templates
        )
        return max((row.saturation for row in own), default=0) / self._traffic.utilization
