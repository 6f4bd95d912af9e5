"""The two kinds of row, and what measuring one gives. Each rows_GROUP.py lists its own in ROWS."""

from collections.abc import Callable
from dataclasses import dataclass, field

from harness.oci import RUNC, Runtime


@dataclass(frozen=True, order=True)
class Cost:
    """Seconds for one operation."""

    wall: float
    cpu: float


@dataclass
class Result:
    """One row's samples. The names are `baseline`, `redoubt` and `peer`; the best sample counts."""

    name: str
    group: str
    work: str
    target: float
    unit: str = "s"  # if it is seconds, the target is a multiple of the baseline
    at_least: bool = False
    baseline: str = "runc"
    cpu_target: float | None = None
    samples: dict[str, list[float]] = field(default_factory=dict)
    cpu_samples: dict[str, list[float]] = field(default_factory=dict)

    def best(self, who: str) -> float:
        return (max if self.at_least else min)(self.samples[who])

    def figure(self, who: str = "redoubt") -> float:
        """What the target is about."""
        return self.best(who) / (self.best("baseline") if self.unit == "s" else 1)

    def spread(self) -> float:
        """How far the worst of our samples lies from the best, as a part of the best."""
        ours = self.samples["redoubt"]
        return (max(ours) - min(ours)) / (self.best("redoubt") or 1)

    def cpu(self, who: str) -> float:
        return self.cpu_samples[who][self.samples[who].index(self.best(who))]

    def cpu_ratio(self) -> float | None:
        return self.cpu("redoubt") / self.cpu("baseline") if self.cpu_samples else None

    def met(self) -> bool:
        figure = round(self.figure(), 2)
        return figure >= self.target if self.at_least else figure <= self.target

    def cpu_met(self) -> bool:
        return self.cpu_target is None or (self.cpu_ratio() or 0) <= self.cpu_target


@dataclass(frozen=True)
class Contest:
    redoubt: Runtime
    peer: Runtime | None
    runs: int

    def others(self) -> dict[str, Runtime]:
        return {"baseline": RUNC} | ({"peer": self.peer} if self.peer else {})


@dataclass(frozen=True)
class Timed:
    """A time, whose target is a multiple of runc's."""

    name: str
    work: str
    target: float
    measure: Callable[[Runtime], Cost]
    cpu_target: float | None = None
    # For what runc cannot do: the name of another baseline, and its measure, which is given Redoubt.
    beside: tuple[str, Callable[[Runtime], Cost]] | None = None

    def run(self, group: str, contest: Contest) -> Result:
        """They take turns, so that a slow spell of the machine hits all."""
        result = Result(self.name, group, self.work, self.target, cpu_target=self.cpu_target)
        turns = {who: (self.measure, runtime) for who, runtime in contest.others().items()}
        if self.beside:
            result.baseline, turns = self.beside[0], {"baseline": (self.beside[1], contest.redoubt)}
        turns["redoubt"] = (self.measure, contest.redoubt)
        for _ in range(contest.runs):
            for who, (measure, runtime) in turns.items():
                cost = measure(runtime)
                result.samples.setdefault(who, []).append(cost.wall)
                result.cpu_samples.setdefault(who, []).append(cost.cpu)
        return result


@dataclass(frozen=True)
class Figure:
    """An amount, whose target is in the same unit."""

    name: str
    work: str
    target: float
    unit: str
    measure: Callable[[Runtime], float]
    at_least: bool = False
    ours_alone: bool = False  # runc and the peer are not measured
    once: bool = False

    def run(self, group: str, contest: Contest) -> Result:
        result = Result(self.name, group, self.work, self.target, self.unit, self.at_least)
        turns = ({} if self.ours_alone else contest.others()) | {"redoubt": contest.redoubt}
        for _ in range(1 if self.once else contest.runs):
            for who, runtime in turns.items():
                result.samples.setdefault(who, []).append(self.measure(runtime))
        return result


Row = Timed | Figure
