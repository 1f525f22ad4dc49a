"""On-demand prices, and estimates for the instance types that have none."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tenon_cloud.ec2.specs import InstanceSpec

# A new generation usually costs 5% to 10% more than the last. It is better to err high, because
# an estimate that is too low would draw launches and moves to a type that saves nothing.
_OTHER_FAMILY_MARGIN = 1.1
_DEDICATED_MARGIN = 1.1  # AWS asks 6% more for most older families, and 10% for newer ones.


class OnDemandPrices(Struct, frozen=True):
    """Hourly prices by instance type."""

    prices: dict[str, float]
    estimated: frozenset[str] = frozenset()
    dated: str | None = None  # Set if any of them comes from a snapshot.

    def overridden_by(self, given: Mapping[str, float]) -> "OnDemandPrices":
        return replace(self, prices={**self.prices, **given}, estimated=self.estimated - {*given})

    def completed(
        self, specs: Sequence[InstanceSpec], relatives: Iterable[InstanceSpec] = ()
    ) -> "OnDemandPrices":
        """Adds an estimate for each of `specs` that has no price.

        It is scaled from the most similar type that has one, among `specs` and `relatives`.
        """
        families = defaultdict(list)
        for spec in (*specs, *relatives):
            if spec.name in self.prices:
                families[spec.family].append(spec)
        nearest: dict[str, list[InstanceSpec]] = {}
        estimates = {}
        for spec in specs:
            if families and spec.name not in self.prices:
                if spec.family not in nearest:
                    nearest[spec.family] = max(
                        families.values(), key=lambda family: _likeness(spec, family[0])
                    )
                estimates[spec.name] = self._scaled(spec, nearest[spec.family])
        return replace(
            self, prices=self.prices | estimates, estimated=self.estimated | {*estimates}
        )

    def _scaled(self, spec: InstanceSpec, family: list[InstanceSpec]) -> float:
        model = min(family, key=lambda each: sum(abs(math.log(x)) for x in _ratios(spec, each)))
        margin = 1 if model.family == spec.family else _OTHER_FAMILY_MARGIN
        return round(self.prices[model.name] * max(_ratios(spec, model)) * margin, 5)


def estimate_dedicated_prices(
    specs: Iterable[InstanceSpec], shared: Mapping[str, float]
) -> dict[str, float]:
    """Burstable and flex types are left out, since few of them are sold as dedicated."""
    return {
        spec.name: round(shared[spec.name] * _DEDICATED_MARGIN, 5)
        for spec in specs
        if spec.category != "t" and "-flex" not in spec.family
    }


def _likeness(spec: InstanceSpec, other: InstanceSpec) -> tuple[int, ...]:
    """Orders families by how well their prices predict that of `spec`."""
    return (
        spec.family == other.family,
        bool(_devices(spec)) == bool(_devices(other)),
        spec.category == other.category,
        spec.cpu_maker == other.cpu_maker,
        -len(_features(spec) ^ _features(other)),
        -abs(spec.generation - other.generation),
    )


def _features(spec: InstanceSpec) -> set[str]:
    """The letters after the generation, such as `d` for local disks, and any word after those."""
    letters, _, word = re.sub(r"^.*?[0-9]+", "", spec.family).partition("-")
    return {*letters, word}


def _ratios(spec: InstanceSpec, other: InstanceSpec) -> list[float]:
    """How many times larger `spec` is, in each thing that it is priced by."""
    ratios = [spec.vcpus / other.vcpus, spec.memory_mib / other.memory_mib]
    if _devices(spec) and _devices(other):
        ratios.append(_devices(spec) / _devices(other))
    return ratios


def _devices(spec: InstanceSpec) -> int:
    """Its GPUs or accelerators. A fraction of a GPU, which EC2 counts as 0, is one."""
    device = spec.gpu or spec.accelerator
    return max(1, device.count) if device else 0
