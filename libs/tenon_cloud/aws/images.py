"""The images that a node class's terms select: by alias, parameter, ID, name or tags."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from tenon_cloud.aws.api import Api, AwsError, Json, filters
from tenon_cloud.aws.selectors import tag_filters
from tenon_cloud.ec2.specs import ARCHITECTURES
from tenon_model.class_status import Hardware, Image
from tenon_model.node_class import Term

# Anyone can publish an image under any name, so a name alone never reaches beyond these.
_TRUSTED_OWNERS = ["self", "amazon"]
_AL2023_VARIANTS: tuple[tuple[str, str, Hardware], ...] = (
    ("x86_64", "standard", "plain"),
    ("arm64", "standard", "plain"),
    ("x86_64", "nvidia", "gpu"),
    ("arm64", "nvidia", "gpu"),
    ("x86_64", "neuron", "accelerator"),
)

Suited = tuple[Hardware, ...]


class Images(NamedTuple):
    """What a class's terms select, and the variants of an alias that had to be left out."""

    selected: tuple[Image, ...]
    unavailable: tuple[Image, ...] = ()
    warnings: tuple[str, ...] = ()


def alias_parameters(alias: str, kubernetes: str) -> Iterator[tuple[str, Suited]]:
    """Yields the SSM parameter of each of the alias's images, and the hardware that it suits."""
    family, _, version = alias.partition("@")
    if family == "al2023":
        root = f"/aws/service/eks/optimized-ami/{kubernetes}/amazon-linux-2023"
        for arch, variant, hardware in _AL2023_VARIANTS:
            pinned = f"amazon-eks-node-al2023-{arch}-{variant}-{kubernetes}-{version}"
            release = "recommended" if version == "latest" else pinned
            yield f"{root}/{arch}/{variant}/{release}/image_id", (hardware,)
    elif family == "bottlerocket":
        root, release = f"/aws/service/bottlerocket/aws-k8s-{kubernetes}", version.removeprefix("v")
        yield f"{root}/x86_64/{release}/image_id", ("plain", "accelerator")
        yield f"{root}/arm64/{release}/image_id", ("plain",)
        for arch in ARCHITECTURES:
            yield f"{root}-nvidia/{arch}/{release}/image_id", ("gpu",)
    elif family.startswith("windows"):
        name = f"Windows_Server-{family.removeprefix('windows')}-English-Core-EKS_Optimized"
        yield f"/aws/service/ami-windows-latest/{name}-{kubernetes}/image_id", ()


async def select_images(
    api: Api, terms: Sequence[Term], kubernetes: str, last: Sequence[Image], now: float
) -> Images:
    """Returns the newest image for each architecture and hardware, avoiding deprecated ones."""
    if alias := next((term.alias for term in terms if term.alias), ""):  # It is the only term.
        return await _aliased(api, alias, kubernetes, last, now)
    found: list[Json] = []
    for term in terms:
        if not term.ssm_parameter:
            owners = [term.owner] if term.owner else _TRUSTED_OWNERS if term.name else []
            wanted = filters({"image-id": term.id, "name": term.name}) + tag_filters(term)
            found += await _describe(api, wanted, owners)
        elif image_id := await _published(api, term.ssm_parameter):
            found += await _describe(api, filters({"image-id": image_id}), [])
    return Images(_best([(each, ()) for each in found], now))


async def _aliased(
    api: Api, alias: str, kubernetes: str, last: Sequence[Image], now: float
) -> Images:
    """Resolves each variant apart. One that is denied or hidden keeps its last image, if any."""
    variants: list[tuple[Image, AwsError]] = []  # Each with what is wrong if it cannot be found.
    for name, hardware in alias_parameters(alias, kubernetes):
        try:
            if not (image_id := await _published(api, name)):
                continue
            message = f"{image_id} is published for {alias}, but not available"
            problem = AwsError("ec2:DescribeImages", "ImageUnavailable", message, definite=False)
        except AwsError as error:
            if not error.definite:
                raise
            image_id, problem = "", error
        arch = "arm64" if "/arm64/" in name else "amd64"
        variants.append((Image(image_id, arch, hardware=hardware), problem))
    ids = sorted({each.id for each, _ in variants if each.id} | {each.id for each in last})
    listed = await _describe(api, filters({"image-id": ids}), []) if ids else []
    described = {each["ImageId"]: each for each in listed}
    kept = {(each.arch, each.hardware): each.id for each in last}
    found, unavailable, warnings = [], [], []
    for variant, problem in variants:
        image = described.get(variant.id)
        if image is None:
            image = described.get(kept.get((variant.arch, variant.hardware), ""))
            types = " ".join((variant.arch, " and ".join(variant.hardware) or "Windows", "types"))
            outcome = f"keep {image['ImageId']}" if image else "are not offered"
            warnings.append(f"{problem}: {types} {outcome}")
        if image:
            found.append((image, variant.hardware))
        else:
            unavailable.append(variant)
    if variants and not found:
        raise variants[0][1]
    return Images(_best(found, now), tuple(unavailable), tuple(warnings))


async def _published(api: Api, parameter: str) -> str:
    """Returns the ID of the parameter's image. Not every variant has one."""
    try:
        value: str = (await api.call("ssm:GetParameter", Name=parameter))["Parameter"]["Value"]
    except AwsError as error:
        if error.code in ("ParameterNotFound", "ParameterVersionNotFound"):
            return ""
        raise
    return value if value.startswith("ami-") else ""


class _Rank(NamedTuple):
    """Karpenter's order of images, so that the nodes that it launched do not drift."""

    is_current: bool
    second_of_creation: str
    name: str
    id: str


def _best(found: Sequence[tuple[Json, Suited]], now: float) -> tuple[Image, ...]:
    ranked: dict[tuple[str, Suited], dict[_Rank, Image]] = {}
    for each, suited in found:
        if each.get("Architecture") in ARCHITECTURES:
            image = _image(each, suited, now)
            second = each.get("CreationDate", "")[: len("2006-01-02T15:04:05")]
            rank = _Rank(not image.deprecated, second, image.name, image.id)
            ranked.setdefault((image.arch, suited), {})[rank] = image
    best = []
    for images in sorted(ranked.values(), key=max, reverse=True):
        first, *others = sorted(images, reverse=True)
        peers = tuple(each.id for each in others if each[:2] == first[:2])
        best.append(replace(images[first], peers=peers))
    return tuple(best)


async def _describe(api: Api, wanted: list[Json], owners: list[str]) -> list[Json]:
    return await api.all(
        "ec2:DescribeImages",
        "Images",
        Filters=wanted + filters({"state": "available"}),
        IncludeDeprecated=True,
        MaxResults=1000,
        **({"Owners": owners} if owners else {}),
    )


def _image(each: Json, suited: Suited, now: float) -> Image:
    until = each.get("DeprecationTime")
    return Image(
        id=each["ImageId"],
        arch=ARCHITECTURES[each["Architecture"]],
        name=each.get("Name", ""),
        hardware=suited,
        deprecated=bool(until and datetime.fromisoformat(until).timestamp() <= now),
    )
