{{- if not .Values.nats.url }}
{{- $name := printf "%s-nats" (include "tenon.name" .) }}
{{- $component := list . "nats" }}
{{- $persistent := .Values.nats.persistence.enabled }}
{{- $secret := lookup "v1" "Secret" .Release.Namespace (include "tenon.secret" .) }}
{{- if dig "data" "nats-token" "" $secret | b64dec | regexMatch "^\\s|\\s$|'" }}
{{- fail "the nats-token of existingSecret must have no ' in it, and no space or newline around it" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.componentLabels" $component | nindent 4 }}
data:
  nats.conf: |
    port: 4222
    http_port: 8222
    authorization { token: $QUOTED_TOKEN }
    jetstream {
      store_dir: /data
      # A ceiling, not an allocation: each stream sets aside its largest size from it.
      max_file_store: 1TB
      sync_interval: always
    }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.componentLabels" $component | nindent 4 }}
spec:
  selector:
    {{- include "tenon.componentLabels" $component | nindent 4 }}
  ports:
    - { name: client, port: 4222, targetPort: client }
---
{{ include "tenon.budget" (list . "nats" .Values.nats.maxUnavailable) }}
---
apiVersion: apps/v1
# A StatefulSet's pod is not replaced while its node is unreachable, so only a volume calls for one.
kind: {{ ternary "StatefulSet" "Deployment" $persistent }}
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.componentLabels" $component | nindent 4 }}
spec:
  {{- if $persistent }}
  serviceName: {{ $name }}
  {{- else }}
  strategy: { type: Recreate }
  {{- end }}
  replicas: 1
  selector:
    matchLabels:
      {{- include "tenon.componentLabels" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tenon.componentLabels" $component | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "tenon.placement" $component | nindent 6 }}
      enableServiceLinks: false
      tolerations:
        {{- if not $persistent }}
        {{- range list "not-ready" "unreachable" }}
        - { key: node.kubernetes.io/{{ . }}, operator: Exists, effect: NoExecute, tolerationSeconds: 15 }
        {{- end }}
        {{- end }}
        {{- range .Values.tolerations }}
        - {{ toJson . }}
        {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ $name }} }
        {{- if not $persistent }}
        - name: data
          emptyDir: {}
        {{- end }}
      containers:
        - name: nats
          image: {{ .Values.nats.image | quote }}
          args: [--config, /etc/nats/nats.conf]
          env:
            - name: NATS_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "tenon.secret" . | quote }}, key: nats-token }
            # NATS parses a variable's value, and would take a token such as 3e7a for a bad number.
            - { name: QUOTED_TOKEN, value: "'$(NATS_TOKEN)'" }
          ports:
            - { name: client, containerPort: 4222 }
            - { name: monitor, containerPort: 8222 }
          livenessProbe:
            httpGet: { path: "/healthz?js-enabled-only=true", port: monitor }
            initialDelaySeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /healthz, port: monitor }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ include "tenon.resources" (list . "nats" .Values.nats.resources) }}
          volumeMounts:
            - { name: config, mountPath: /etc/nats, readOnly: true }
            - { name: data, mountPath: /data }
          {{- include "tenon.confinement" . | nindent 10 }}
  {{- with .Values.nats.persistence }}
  {{- if .enabled }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .storageClassName }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: { storage: {{ .size | quote }} }
  {{- end }}
  {{- end }}
{{- end }}
