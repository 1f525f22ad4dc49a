{{- if and (eq .Values.mode "active") (not .Values.cloud) }}
{{- fail "mode=active needs cloud=aws, or cloud=sim on a test cluster" }}
{{- end }}
{{- if and (eq .Values.cloud "aws") (not .Values.aws.clusterName) }}
{{- fail "cloud=aws needs aws.clusterName" }}
{{- end }}
{{- if and (gt (int .Values.nats.streamReplicas) 1) (not .Values.nats.url) }}
{{- fail "nats.streamReplicas needs nats.url: the chart's own NATS is one server" }}
{{- end }}
{{- $name := include "tenon.name" . }}
{{- /* Without the cluster's DNS, NATS's address comes from a variable that the kubelet sets. */}}
{{- $dnsPolicy := .Values.dnsPolicy | default "ClusterFirst" }}
{{- if and (eq $dnsPolicy "None") (not (.Values.dnsConfig).nameservers) }}
{{- fail "dnsPolicy=None needs dnsConfig.nameservers" }}
{{- end }}
{{- $linked := and (ne $dnsPolicy "ClusterFirst") (not .Values.nats.url) }}
{{- $link := printf "$(%s_NATS_PORT)" ($name | upper | replace "-" "_") }}
{{- $ownNats := ternary $link (printf "nats://%s-nats:4222" $name) $linked }}
{{- $pullPolicy := ternary "Never" "IfNotPresent" (eq .Values.image.repository "tenon") }}
{{- $gates := list }}
{{- range $gate, $on := .Values.featureGates }}
{{- $gates = append $gates (printf "%s=%t" $gate $on) }}
{{- end }}
{{- $settings := dict
  "TENON_IN_CLUSTER" "true"
  "TENON_MODE" .Values.mode
  "TENON_CLOUD" .Values.cloud
  "TENON_BIND" .Values.bind
  "TENON_PAUSED" (toString .Values.paused)
  "TENON_COLLECT_ORPHANS" (.Values.collectOrphans | default false | toString)
  "TENON_FEATURE_GATES" (join "," $gates)
  "TENON_CLUSTER_NAME" .Values.aws.clusterName
  "TENON_CLUSTER_ENDPOINT" .Values.aws.clusterEndpoint
  "TENON_CLUSTER_CA_BUNDLE" .Values.aws.clusterCABundle
  "TENON_INTERRUPTION_QUEUE" .Values.aws.interruptionQueue
  "TENON_REGION" (ternary .Values.aws.region "" (not .Values.cloud))
  "TENON_ISOLATED_VPC" (and (eq .Values.cloud "aws") .Values.aws.isolatedVPC)
  "TENON_RESERVED_ENIS" .Values.aws.reservedENIs
  "TENON_VM_MEMORY_OVERHEAD" (toString (get .Values.aws "vmMemoryOverhead"))
  "AWS_REGION" .Values.aws.region
  "AWS_DEFAULT_REGION" .Values.aws.region
  "TENON_NATS" (.Values.nats.url | default $ownNats)
  "TENON_NATS_REPLICAS" (toString .Values.nats.streamReplicas)
  "TENON_HOST" "::"
  "TENON_HTTP_PORT" "8080"
  "TENON_LOG_FORMAT" "json"
}}
{{- $volumes := .Values.volumes }}
{{- $mounts := .Values.volumeMounts }}
{{- $annotations := .Values.podAnnotations }}
{{- with .Values.aws.prices }}
{{- $_ := set $settings "TENON_PRICE_FILE" "/etc/tenon/prices/prices.json" }}
{{- $volumes = append $volumes (dict "name" "prices" "configMap" (dict "name" (printf "%s-prices" $name))) }}
{{- $mounts = append $mounts (dict "name" "prices" "mountPath" "/etc/tenon/prices" "readOnly" true) }}
{{- /* The services read the file when they start, so a change must restart them. */}}
{{- $annotations = merge (dict "tenon.sh/prices" (toJson . | sha256sum)) $annotations }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-prices
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" $ | nindent 4 }}
data:
  prices.json: {{ toJson . | quote }}
{{- end }}
{{- range .Values.env }}
{{- $_ := unset $settings .name }}
{{- end }}
{{- range $service, $own := .Values.services }}
{{- $component := list $ $service }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $service }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tenon.componentLabels" $component | nindent 4 }}
spec:
  replicas: {{ include "tenon.byMode" (list $ "replicas") }}
  selector:
    matchLabels:
      {{- include "tenon.componentLabels" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tenon.componentLabels" $component | nindent 8 }}
      annotations: {{ toJson $annotations }}
    spec:
      {{- if has $service (list "intake" "catalog" "launcher") }}
      serviceAccountName: {{ $name }}
      {{- end }}
      # Only these two talk to the API server. The catalog needs the account for IAM alone.
      automountServiceAccountToken: {{ has $service (list "intake" "launcher") }}
      {{- include "tenon.placement" $component | nindent 6 }}
      tolerations: {{ toJson $.Values.tolerations }}
      dnsPolicy: {{ $dnsPolicy }}
      {{- with $.Values.dnsConfig }}
      dnsConfig: {{ toJson . }}
      {{- end }}
      enableServiceLinks: {{ $linked }}
      volumes: {{ toJson $volumes }}
      containers:
        - name: {{ $service }}
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy | default $pullPolicy }}
          args: [serve, {{ $service }}]
          env:
            {{- range $variable, $value := $settings }}
            {{- if $value }}
            - { name: {{ $variable }}, value: {{ $value | quote }} }
            {{- end }}
            {{- end }}
            - name: TENON_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "tenon.secret" $ | quote }}, key: token }
            {{- if not $.Values.nats.url }}
            - name: TENON_NATS_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "tenon.secret" $ | quote }}, key: nats-token }
            {{- end }}
            {{- range $.Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: http, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ include "tenon.resources" (list $ $service $own.resources) }}
          volumeMounts: {{ toJson $mounts }}
          {{- include "tenon.confinement" $ | nindent 10 }}
---
{{ include "tenon.budget" (list $ $service 1) }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.componentLabels" (list . "intake") | nindent 4 }}
spec:
  selector:
    {{- include "tenon.componentLabels" (list . "intake") | nindent 4 }}
  ports:
    - { name: http, port: 8080, targetPort: http }
