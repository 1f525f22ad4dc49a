{{- define "tenon.name" -}}
{{- $name := ternary .Release.Name (printf "%s-tenon" .Release.Name) (contains "tenon" .Release.Name) -}}
{{- $name | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "tenon.secret" -}}
{{- .Values.existingSecret | default (include "tenon.name" .) -}}
{{- end }}

{{- define "tenon.labels" -}}
app.kubernetes.io/name: tenon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes a list: the chart's context, and a component's name. */}}
{{- define "tenon.componentLabels" -}}
{{ include "tenon.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes a list: the chart's context, and the name of a value whose default depends on the mode. */}}
{{- define "tenon.byMode" -}}
{{- $values := (first .).Values -}}
{{- $defaults := get ((first .).Files.Get "files/modes.yaml" | fromYaml) $values.mode -}}
{{- get (ternary $values $defaults (hasKey $values (last .))) (last .) | toJson -}}
{{- end }}

{{/* Takes a list: the chart's context, a component's name, and the resources that it was given. */}}
{{- define "tenon.resources" -}}
{{- $requests := get (include "tenon.byMode" (list (first .) "requests") | fromJson) (index . 1) -}}
{{- mergeOverwrite (dict "requests" $requests) (last . | default dict) | toJson -}}
{{- end }}

{{/* Takes a list: the chart's context, and a component's name. On a node of a pool, Tenon could
disrupt the node that it runs on. */}}
{{- define "tenon.placement" -}}
{{- $values := (first .).Values -}}
priorityClassName: {{ include "tenon.byMode" (list (first .) "priorityClassName") }}
nodeSelector: {{ toJson $values.nodeSelector }}
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - { key: karpenter.sh/nodepool, operator: DoesNotExist }
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "tenon.componentLabels" . | nindent 14 }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{/* Takes a list: the chart's context, a component's name, and how many of its pods may be down. */}}
{{- define "tenon.budget" -}}
{{- $component := initial . -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "tenon.name" (first .) }}-{{ last $component }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels:
    {{- include "tenon.componentLabels" $component | nindent 4 }}
spec:
  maxUnavailable: {{ last . }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tenon.componentLabels" $component | nindent 6 }}
{{- end }}

{{- define "tenon.confinement" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}
