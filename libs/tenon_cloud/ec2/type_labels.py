"""The labels that describe an instance type, spelt as Karpenter spells them."""

from tenon_cloud.ec2.specs import InstanceSpec
from tenon_model import labels
from tenon_model.labels import Labels


def type_labels(spec: InstanceSpec) -> Labels:
    family, _, size = spec.name.partition(".")
    found = {
        labels.ARCH: spec.arch,
        labels.FAMILY: family,
        labels.SIZE: size,
        labels.CAPABILITY_FLEX: _flag("-flex" in family),
        labels.CPU_COUNT: str(spec.vcpus),
        labels.CPU_MANUFACTURER: _slug(spec.cpu_maker),
        labels.CPU_CLOCK_SPEED: str(spec.clock_mhz),
        labels.MEMORY_SIZE: str(spec.memory_mib),
        labels.HYPERVISOR: spec.hypervisor,
        labels.ENCRYPTION_IN_TRANSIT: _flag(spec.encrypts_in_transit),
        labels.NITRO_ENCLAVES: _flag(spec.enclaves),
        labels.TENANCY: "default",
    }
    if category := spec.category:
        found[labels.CATEGORY] = category
        found[labels.GENERATION] = str(spec.generation)
    if spec.network_mbps:
        found[labels.NETWORK_BANDWIDTH] = str(spec.network_mbps)
    if spec.ebs_mbps:
        found[labels.EBS_BANDWIDTH] = str(spec.ebs_mbps)
    if spec.disk_is_nvme:
        found[labels.LOCAL_NVME] = str(spec.disk_gb)
    return found | _device_labels(spec)


def _device_labels(spec: InstanceSpec) -> Labels:
    found = {}
    if gpu := spec.gpu:
        found[labels.GPU_NAME] = _slug(gpu.name)
        found[labels.GPU_MANUFACTURER] = _slug(gpu.maker)
        found[labels.GPU_COUNT] = str(gpu.count)
        found[labels.GPU_MEMORY] = str(gpu.memory_mib)
    if accelerator := spec.accelerator:
        found[labels.ACCELERATOR_NAME] = _slug(accelerator.name)
        found[labels.ACCELERATOR_MANUFACTURER] = _slug(accelerator.maker)
        found[labels.ACCELERATOR_COUNT] = str(accelerator.count)
    return found


def _flag(value: bool) -> str:
    return "true" if value else "false"


def _slug(name: str) -> str:
    return name.lower().replace(" ", "-")
