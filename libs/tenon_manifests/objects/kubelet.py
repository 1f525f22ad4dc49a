"""The fields of KubeletConfiguration that Tenon passes on to AL2023 as they are written."""

from typing import Any

from tenon_manifests.objects.base import Int32, Int64, Part


class FurtherKubelet(Part, frozen=True):
    """Each field has its name in Kubernetes, and is None unless it is set.

    `registerNode`, `registerWithTaints` and `providerID` are left out on purpose: with them, a node
    would not join as it was planned.
    """

    cgroupsPerQOS: bool | None = None
    enableContentionProfiling: bool | None = None
    enableControllerAttachDetach: bool | None = None
    enableDebugFlagsHandler: bool | None = None
    enableDebuggingHandlers: bool | None = None
    enableProfilingHandler: bool | None = None
    enableServer: bool | None = None
    enableSystemLogHandler: bool | None = None
    enableSystemLogQuery: bool | None = None
    failCgroupV1: bool | None = None
    failSwapOn: bool | None = None
    kernelMemcgNotification: bool | None = None
    localStorageCapacityIsolation: bool | None = None
    makeIPTablesUtilChains: bool | None = None
    mergeDefaultEvictionSettings: bool | None = None
    protectKernelDefaults: bool | None = None
    rotateCertificates: bool | None = None
    seccompDefault: bool | None = None
    serializeImagePulls: bool | None = None
    serverTLSBootstrap: bool | None = None
    singleProcessOOMKill: bool | None = None

    containerLogMaxFiles: Int32 | None = None
    containerLogMaxWorkers: Int32 | None = None
    eventBurst: Int32 | None = None
    eventRecordQPS: Int32 | None = None
    healthzPort: Int32 | None = None
    iptablesDropBit: Int32 | None = None
    iptablesMasqueradeBit: Int32 | None = None
    kubeAPIBurst: Int32 | None = None
    kubeAPIQPS: Int32 | None = None
    maxParallelImagePulls: Int32 | None = None
    nodeLeaseDurationSeconds: Int32 | None = None
    nodeStatusMaxImages: Int32 | None = None
    oomScoreAdj: Int32 | None = None
    port: Int32 | None = None
    readOnlyPort: Int32 | None = None
    registryBurst: Int32 | None = None
    registryPullQPS: Int32 | None = None
    maxOpenFiles: Int64 | None = None
    podPidsLimit: Int64 | None = None
    memoryThrottlingFactor: float | None = None

    address: str | None = None
    cgroupDriver: str | None = None
    cgroupRoot: str | None = None
    clusterDomain: str | None = None
    configMapAndSecretChangeDetectionStrategy: str | None = None
    containerLogMaxSize: str | None = None
    containerLogMonitorInterval: str | None = None
    containerRuntimeEndpoint: str | None = None
    contentType: str | None = None
    cpuCFSQuotaPeriod: str | None = None
    cpuManagerPolicy: str | None = None
    cpuManagerReconcilePeriod: str | None = None
    evictionPressureTransitionPeriod: str | None = None
    fileCheckFrequency: str | None = None
    hairpinMode: str | None = None
    healthzBindAddress: str | None = None
    httpCheckFrequency: str | None = None
    imageMaximumGCAge: str | None = None
    imageMinimumGCAge: str | None = None
    imagePullCredentialsVerificationPolicy: str | None = None
    imageServiceEndpoint: str | None = None
    kubeReservedCgroup: str | None = None
    kubeletCgroups: str | None = None
    memoryManagerPolicy: str | None = None
    memoryReservationPolicy: str | None = None
    nodeStatusReportFrequency: str | None = None
    nodeStatusUpdateFrequency: str | None = None
    podCIDR: str | None = None
    podLogsDir: str | None = None
    reservedSystemCPUs: str | None = None
    resolvConf: str | None = None
    runtimeRequestTimeout: str | None = None
    showHiddenMetricsForVersion: str | None = None
    shutdownGracePeriod: str | None = None
    shutdownGracePeriodCriticalPods: str | None = None
    staticPodPath: str | None = None
    staticPodURL: str | None = None
    streamingConnectionIdleTimeout: str | None = None
    syncFrequency: str | None = None
    systemCgroups: str | None = None
    systemReservedCgroup: str | None = None
    tlsCertFile: str | None = None
    tlsMinVersion: str | None = None
    tlsPrivateKeyFile: str | None = None
    topologyManagerPolicy: str | None = None
    topologyManagerScope: str | None = None
    volumePluginDir: str | None = None
    volumeStatsAggPeriod: str | None = None

    allowedUnsafeSysctls: tuple[str, ...] | None = None
    enforceNodeAllocatable: tuple[str, ...] | None = None
    preloadedImagesVerificationAllowlist: tuple[str, ...] | None = None
    tlsCipherSuites: tuple[str, ...] | None = None
    cpuManagerPolicyOptions: dict[str, str] | None = None
    evictionMinimumReclaim: dict[str, str] | None = None
    qosReserved: dict[str, str] | None = None
    topologyManagerPolicyOptions: dict[str, str] | None = None
    featureGates: dict[str, bool] | None = None
    authentication: dict[str, Any] | None = None
    authorization: dict[str, Any] | None = None
    crashLoopBackOff: dict[str, Any] | None = None
    logging: dict[str, Any] | None = None
    memorySwap: dict[str, Any] | None = None
    tracing: dict[str, Any] | None = None
    userNamespaces: dict[str, Any] | None = None
    reservedMemory: tuple[dict[str, Any], ...] | None = None
    shutdownGracePeriodByPodPriority: tuple[dict[str, Any], ...] | None = None
