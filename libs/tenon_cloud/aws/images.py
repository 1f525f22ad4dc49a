"""The images that a node class's terms select: by alias, parameter, ID, name or tags."""

from collections.abc import Iterator, Sequence
from datetime import datetime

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
    api: Api, terms: Sequence[Term], kubernetes: str, now: float
) -> tuple[Image, ...]:
    """Returns the newest image for each architecture and hardware, avoiding deprecated ones."""
    found: list[tuple[Json, Suited]] = []
    for term in terms:
        if term.alias or term.ssm_parameter:
            found += await _published(api, term, kubernetes)
        else:
            owners = [term.owner] if term.owner else _TRUSTED_OWNERS if term.name else []
            wanted = filters({"image-id": term.id, "name": term.name}) + tag_filters(term)
            found += [(each, ()) for each in await _describe(api, wanted, owners)]
    found.sort(key=lambda each: (each[0].get("CreationDate", ""), each[0]["ImageId"]), reverse=True)
    images = [
        _image(each, suited, now)
        for each, suited in found
        if each.get("Architecture") in ARCHITECTURES
    ]
    best: dict[tuple[str, Suited], Image] = {}
    for image in sorted(images, key=lambda each: each.deprecated):
        best.setdefault((image.arch, image.hardware), image)
    return tuple(best.values())


async def _published(api: Api, term: Term, kubernetes: str) -> list[tuple[Json, Suited]]:
    names = alias_parameters(term.alias, kubernetes) if term.alias else [(term.ssm_parameter, ())]
    suited: dict[str, Suited] = {}
    for name, hardware in names:
        try:
            value = (await api.call("ssm:GetParameter", Name=name))["Parameter"]["Value"]
        except AwsError as error:
            # Not every variant is published. Any other failure must not shrink the selection,
            # or nodes would drift for it.
            if error.code not in ("ParameterNotFound", "ParameterVersionNotFound"):
                raise
        else:
            if value.startswith("ami-"):
                suited[value] = suited.get(value, ()) + hardware
    described = await _describe(api, filters({"image-id": list(suited)}), []) if suited else []
    if term.alias and (missing := suited.keys() - {each["ImageId"] for each in described}):
        message = f"{', '.join(sorted(missing))} is published for {term.alias}, but not available"
        raise AwsError("ec2:DescribeImages", "ImageUnavailable", message, definite=False)
    return [(each, suited[each["ImageId"]]) for each in described]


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
