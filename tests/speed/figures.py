"""A measured figure beside its target."""

import operator
from dataclasses import dataclass
from typing import Literal

RELATIONS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt}


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    target: tuple[Literal["at most", "at least", "under"], float] | None = None

    def is_met(self) -> bool | None:
        if self.target is None:
            return None
        relation, bound = self.target
        return bool(RELATIONS[relation](self.value, bound))

    def line(self) -> str:
        measured = f"  {self.name:<62}{rounded(self.value):>10} {self.unit:<6}"
        if self.target is None:
            return measured.rstrip()
        relation, bound = self.target
        verdict = "met" if self.is_met() else "MISSED"
        return f"{measured} {relation} {bound:g}: {verdict}"

    def record(self) -> dict[str, object]:
        target = self.target and {"relation": self.target[0], "bound": self.target[1]}
        return {
            "name": self.name,
            "value": self.value,
            "unit": self.unit,
            "target": target,
            "met": self.is_met(),
        }


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
