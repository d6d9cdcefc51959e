{{- $selector := include "bumper.selector" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "bumper.metadata" . | nindent 2 }}
  {{- with .Values.deploymentAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  strategy:
    rollingUpdate:
      {{- /* With a config that bumper refuses, the old pods go on working. */}}
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        {{- $common := include "bumper.commonLabels" . | fromYaml }}
        {{- mergeOverwrite $common (.Values.podLabels | default dict) $selector | toYaml | nindent 8 }}
      annotations:
        {{- /* The config is read once, at start. */}}
        checksum/config: {{ include "bumper.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "bumper.account" . | quote }}
      automountServiceAccountToken: true
      {{- /* The variables of a Service called bumper would share the prefix of the flags' own. */}}
      enableServiceLinks: false
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- toYaml $selector | nindent 14 }}
        {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: bumper
          image: {{ include "bumper.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/bumper/config.yaml
            - --listen={{ .Values.listenHost }}:8080
            {{- /* Also with one replica, as a rollout runs two for a moment. */}}
            - --leader-elect
            - --log-format={{ .Values.logFormat }}
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: BUMPER_CONTROLLER_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/bumper
              readOnly: true
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          {{- with include "bumper.secretFiles" . }}
          projected:
            sources:
              - configMap:
                  name: {{ include "bumper.name" $ | quote }}
              {{- trim . | nindent 14 }}
          {{- else }}
          configMap:
            name: {{ include "bumper.name" . | quote }}
          {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
