"""The ways to turn a network's gates into tensors, and the choice among them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from acir.errors import AcirError, TooLarge
from acir.inference.budget import Budget
from acir.ir import Network, Plan
from acir.lowering.planning.search import Hopeless, find_plan, tensors_of
from acir.passes import DivorceParents, ExpandGates, PassManager, RankOne
from acir.passes.network.expand_gates import expanded_entries
from acir.passes.network.gates import EncodeGates
from acir.support.arrays import Ints

AUTO, PER_CASE = "auto", "per-case"
RANK_ONE, POSITIVE, DIVORCE, TABLE = "rank-one", "positive", "divorce", "table"

ENCODINGS: dict[str, EncodeGates | None] = {
    RANK_ONE: RankOne(),
    POSITIVE: None,  # Gates that are left as they are take this form when they are planned.
    DIVORCE: DivorceParents(),
    TABLE: ExpandGates(),
}
"""By name, with the one that needs the narrowest tensors first."""

SUBTRACTION_FREE = (POSITIVE, DIVORCE, TABLE)
CHOICES = (AUTO, *ENCODINGS, PER_CASE)

_RANK_ONE_HANDICAP = 4
"""Its error bound about triples the work, and the rows that fail it are computed twice."""

_SEARCH_LUCK = 30
"""No other encoding comes out this much smaller than rank-one, so none is tried if it is this far over the budget."""


@dataclass(frozen=True, eq=False)
class Encoded:
    """A plan for a network, and the encoding of its gates: None if it has none."""

    plan: Plan
    encoding: str | None


@dataclass(frozen=True)
class Size:
    """A circuit's edges: counted if it was `built`, and otherwise its plan's estimate. None is beyond any machine."""

    edges: int | None
    built: bool = False


def split_pipeline(passes: PassManager, noisy_or: str) -> tuple[PassManager, str, PassManager]:
    """The passes before and after one that encodes gates, which is another way to choose `noisy_or`."""
    names: dict[type, str] = {type(step): name for name, step in ENCODINGS.items()}
    found = [position for position, step in enumerate(passes.passes) if type(step) in names]
    chosen = {names[type(passes.passes[position])] for position in found} | {noisy_or} - {AUTO}
    if len(chosen) > 1:
        raise AcirError(f"gates take one encoding, but the passes and noisy_or ask for {' and '.join(sorted(chosen))}.")
    cut = found[0] if found else len(passes.passes)
    after = (step for step in passes.passes[cut:] if type(step) not in names)
    return passes.part(passes.passes[:cut]), chosen.pop() if chosen else AUTO, passes.part(after)


class Planner:
    """Plans networks within a budget. `after` runs on a network once it is encoded, and `plans` collects each plan.

    The encoding that the user has `chosen` is part of the pipeline, and is watched with it. The plans hold only for
    rows in which all of `observed` are.
    """

    def __init__(
        self,
        after: PassManager,
        budget: Budget,
        plans: dict[str, Ints],
        chosen: str = AUTO,
        observed: Collection[str] = (),
    ) -> None:
        self._after, self._budget, self.plans, self._chosen, self._observed = after, budget, plans, chosen, observed

    def plan(
        self,
        network: Network,
        indicated: Collection[str],
        encoding: str,
        maximised: Collection[str] = (),
        tiled: bool = False,
    ) -> Encoded:
        """One encoding's plan, which may be over the budget. It is for a program that is `tiled`, or written out."""
        self._budget.check_tables(network)
        step = ExpandGates(self._budget.most_edges()) if encoding == TABLE else ENCODINGS[encoding]
        own = PassManager([]) if encoding != self._chosen else self._after
        encoded = self._after.run_network(own.part([step] if step else []).run_network(network))
        helpers = max(len(encoded.variables) - len(network.variables), 0) if network.gates else 0
        tensors = tensors_of(encoded, indicated, helpers).narrowed().observing(self._observed)
        axes = [k for k, v in enumerate(encoded.variables) if v.name in maximised]
        try:
            plan = find_plan(tensors.maximising(axes) if axes else tensors, self.plans, tiled)
        except Hopeless as hopeless:
            raise self._budget.beyond_reach(3 * hopeless.products) from None
        return Encoded(plan, encoding if network.gates else None)

    def best(
        self,
        network: Network,
        indicated: Collection[str],
        encodings: Sequence[str],
        maximised: Collection[str] = (),
        tiled: bool = False,
    ) -> Encoded:
        """The plan to build: the smallest that fits the budget, with a handicap for rank-one."""
        found: list[Encoded] = []
        refusals: list[TooLarge] = []
        for encoding in encodings if network.gates else encodings[:1]:
            if encoding == TABLE and found and expanded_entries(network) > min(map(_cost, found)):
                continue
            try:
                found.append(self.plan(network, indicated, encoding, maximised, tiled))
            except TooLarge as refusal:
                refusals.append(refusal)
            if encoding == RANK_ONE and not (
                found and found[0].plan.price.edges < _SEARCH_LUCK * self._budget.most_edges()
            ):
                break
        for place, candidate in enumerate(sorted(found, key=_cost)):
            try:
                self._budget.check_plan(candidate.plan, tiled)
            except TooLarge as refusal:
                refusals.insert(place, refusal)
            else:
                return candidate
        raise refusals[0]


def _cost(encoded: Encoded) -> int:
    return encoded.plan.price.edges * (_RANK_ONE_HANDICAP if encoded.encoding == RANK_ONE else 1)
