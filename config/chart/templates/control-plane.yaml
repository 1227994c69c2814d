{{- if and (include "vcsync.isEnabled" .) .Values.controlPlane.enabled }}
{{- $plane := .Values.controlPlane }}
{{- $layout := include "vcsync.etcdLayout" . }}
{{- $isExternal := include "vcsync.hasExternalEtcd" . }}
{{- $isReplicated := ne (include "vcsync.controlPlaneReplicas" .) "1" }}
{{- /* With an external etcd, one replica elects a leader too, so that more can be added while it runs. */}}
{{- $electsLeader := ne $layout "1-member" }}
{{- $hasScheduler := eq (.Values.tenant.scheduling | default "host") "tenant" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "vcsync.metadata" (list . "api") | nindent 2 }}
  {{- with $plane.service.annotations }}
  annotations: {{ include "vcsync.textMap" . }}
  {{- end }}
spec:
  type: {{ $plane.service.type }}
  {{- with $plane.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector: {{- include "vcsync.selector" (list . "control-plane") | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: 6443
      {{- with $plane.service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "vcsync.metadata" (list . "control-plane") | nindent 2 }}
data:
  controller-manager.kubeconfig: |
    {{- include "vcsync.kubeconfig" (list "controller-manager" "https://127.0.0.1:6443") | nindent 4 }}
  {{- if $hasScheduler }}
  scheduler.kubeconfig: |
    {{- include "vcsync.kubeconfig" (list "scheduler" "https://127.0.0.1:6443") | nindent 4 }}
  # The host binds volumes, and may do so only once the Pod's copy has a node. These plugins would wait for that.
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    clientConnection: { kubeconfig: /config/scheduler.kubeconfig }
    leaderElection: { leaderElect: false }
    enableProfiling: false
    profiles:
      - plugins:
          multiPoint:
            disabled: [{ name: VolumeBinding }, { name: VolumeZone }, { name: NodeVolumeLimits }]
  {{- end }}
  admission.yaml: |
    apiVersion: apiserver.config.k8s.io/v1
    kind: AdmissionConfiguration
    plugins:
      - name: MutatingAdmissionWebhook
        configuration:
          apiVersion: apiserver.config.k8s.io/v1
          kind: WebhookAdmissionConfiguration
          kubeConfigFile: /config/webhook.kubeconfig
  webhook.kubeconfig: |
    apiVersion: v1
    kind: Config
    users:
      - name: {{ include "vcsync.gatewayAddress" . | quote }}
        user: { client-certificate: /pki/kubelet-client.crt, client-key: /pki/kubelet-client.key }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "vcsync.metadata" (list . "control-plane") | nindent 2 }}
spec:
  replicas: {{ include "vcsync.replicasUnlessAsleep" (list . (include "vcsync.controlPlaneReplicas" .)) }}
  revisionHistoryLimit: 2
  serviceName: {{ include "vcsync.name" . }}-control-plane
  # Otherwise a Pod that bad values keep from starting would hold up the upgrade that mends them.
  {{- /* Three members also need it to start at all, since none is ready alone. Updates still go one Pod at a time. */}}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "vcsync.controlPlaneSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "vcsync.controlPlaneSelector" . | nindent 8 }}
      annotations: {{ merge (dict "kubectl.kubernetes.io/default-container" "kube-apiserver") .Values.podAnnotations | include "vcsync.textMap" }}
    spec:
      {{- include "vcsync.pod" . | nindent 6 }}
      # The tenant commands these programs, so they get no credential of the host.
      automountServiceAccountToken: false
      {{- if $isReplicated }}
      # These are preferences, so that a host with fewer nodes or zones can run all replicas.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "vcsync.selector" (list . "control-plane") | nindent 20 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "vcsync.selector" (list . "control-plane") | nindent 14 }}
      {{- end }}
      # As sidecars, they start in this order and stop in the reverse.
      initContainers:
        {{- if eq $layout "3-members" }}
        {{- include "vcsync.etcdMemberContainers" . | nindent 8 }}
        {{- else if not $isExternal }}
        - name: etcd
          restartPolicy: Always
          image: {{ $plane.etcd.image | quote }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "vcsync.containerSecurity" list | nindent 10 }}
          # It listens on this Pod's loopback only. The API server's probes cover it.
          command:
            - etcd
            - --name=etcd
            - --data-dir=/data/etcd
            - --listen-client-urls=https://127.0.0.1:2379
            - --advertise-client-urls=https://127.0.0.1:2379
            - --client-cert-auth
            - --trusted-ca-file=/pki/etcd-ca.crt
            - --cert-file=/pki/etcd.crt
            - --key-file=/pki/etcd.key
            - --listen-peer-urls=https://127.0.0.1:2380
            - --initial-advertise-peer-urls=https://127.0.0.1:2380
            - --initial-cluster=etcd=https://127.0.0.1:2380
            - --peer-client-cert-auth
            - --peer-trusted-ca-file=/pki/etcd-ca.crt
            - --peer-cert-file=/pki/etcd.crt
            - --peer-key-file=/pki/etcd.key
            - --snapshot-count=10000
            {{- range $plane.etcd.extraArgs }}
            - {{ quote . }}
            {{- end }}
          resources: {{ toJson $plane.etcd.resources }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: pki, mountPath: /pki, readOnly: true }
        {{- end }}
        - name: kube-apiserver
          restartPolicy: Always
          image: {{ $plane.apiServer.image | quote }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- /* Upstream's program has this as a file capability, and cannot be started without it. */}}
          {{- include "vcsync.containerSecurity" (list "NET_BIND_SERVICE") | nindent 10 }}
          env:
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            - { name: SERVICE_CIDR, valueFrom: { secretKeyRef: { name: {{ include "vcsync.name" . }}-control-plane, key: service-cidr } } }
            {{- if $isExternal }}
            # The Secret has this key only if the tenant was first installed with this prefix. Otherwise the Pod waits.
            - { name: STORAGE_LAYOUT, valueFrom: { secretKeyRef: { name: {{ include "vcsync.name" . }}-control-plane, key: etcd-{{ $layout }} } } }
            {{- end }}
          command:
            - kube-apiserver
            - --advertise-address=$(POD_IP)
            - --secure-port=6443
            - --service-cluster-ip-range={{ $plane.serviceCidr | default "$(SERVICE_CIDR)" }}
            - --service-node-port-range={{ $plane.nodePortRange }}
            - --authorization-mode=RBAC
            # The syncer decides what runs.
            - --allow-privileged=true
            # No controller would take the taint off a new node.
            - --disable-admission-plugins=TaintNodesByCondition
            - --admission-control-config-file=/config/admission.yaml
            - --enable-aggregator-routing=true
            - --profiling=false
            - --shutdown-watch-termination-grace-period=1s
            {{- if $isReplicated }}
            # It serves until the nodes have taken it out of the Service, and then tells its clients to connect again.
            - --shutdown-delay-duration=3s
            - --shutdown-send-retry-after=true
            {{- end }}
            - --tls-cert-file=/pki/apiserver.crt
            - --tls-private-key-file=/pki/apiserver.key
            - --client-ca-file=/pki/ca.crt
            {{- if $isExternal }}
            - {{ printf "--etcd-servers=%s" (join "," $plane.etcd.external.endpoints) | quote }}
            - {{ printf "--etcd-prefix=%s" (include "vcsync.etcdPrefix" .) | quote }}
            - --etcd-cafile=/external-etcd/ca.crt
            - --etcd-certfile=/external-etcd/tls.crt
            - --etcd-keyfile=/external-etcd/tls.key
            {{- else }}
            {{- /* Only its own member. With all three, a node that has vanished would stall a third of every API server's requests. */}}
            - --etcd-servers=https://127.0.0.1:2379
            - --etcd-cafile=/pki/etcd-ca.crt
            - --etcd-certfile=/pki/etcd-client.crt
            - --etcd-keyfile=/pki/etcd-client.key
            {{- end }}
            # A Node has the gateway's address under these types. Its InternalIP is that of the host's kubelet.
            - --kubelet-preferred-address-types=Hostname,InternalDNS
            - --kubelet-certificate-authority=/pki/gateway-ca.crt
            - --kubelet-client-certificate=/pki/kubelet-client.crt
            - --kubelet-client-key=/pki/kubelet-client.key
            - --proxy-client-cert-file=/pki/front-proxy-client.crt
            - --proxy-client-key-file=/pki/front-proxy-client.key
            - --requestheader-client-ca-file=/pki/front-proxy-ca.crt
            - --requestheader-allowed-names=front-proxy-client
            - --requestheader-username-headers=X-Remote-User
            - --requestheader-group-headers=X-Remote-Group
            - --requestheader-extra-headers-prefix=X-Remote-Extra-
            - {{ printf "--service-account-issuer=https://kubernetes.default.svc.%s" (include "vcsync.clusterDomain" .) | quote }}
            # The default is this Pod's IP address, which the certificate does not cover.
            - {{ printf "--service-account-jwks-uri=https://kubernetes.default.svc.%s/openid/v1/jwks" (include "vcsync.clusterDomain" .) | quote }}
            - --service-account-key-file=/pki/service-accounts.key
            - --service-account-signing-key-file=/pki/service-accounts.key
            {{- range $plane.apiServer.extraArgs }}
            - {{ quote . }}
            {{- end }}
          resources: {{ toJson $plane.apiServer.resources }}
          ports: [{ name: https, containerPort: 6443 }]
          startupProbe: { httpGet: { scheme: HTTPS, path: /readyz, port: 6443 }, periodSeconds: 1, timeoutSeconds: 15, failureThreshold: 300 }
          {{- if $isReplicated }}
          # A replica that is cut off leaves the Service soon. An election in etcd is too short to take all of them out.
          readinessProbe: { httpGet: { scheme: HTTPS, path: /readyz, port: 6443 }, periodSeconds: 1, timeoutSeconds: 3, failureThreshold: 3 }
          # A restart of the API server would not bring back etcd's quorum.
          livenessProbe: { httpGet: { scheme: HTTPS, path: '/livez?exclude=etcd', port: 6443 }, timeoutSeconds: 15, failureThreshold: 8 }
          {{- else }}
          readinessProbe: { httpGet: { scheme: HTTPS, path: /readyz, port: 6443 }, periodSeconds: 5, timeoutSeconds: 15, failureThreshold: 6 }
          livenessProbe: { httpGet: { scheme: HTTPS, path: /livez, port: 6443 }, timeoutSeconds: 15, failureThreshold: 8 }
          {{- end }}
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
            - { name: pki, mountPath: /pki, readOnly: true }
            {{- if $isExternal }}
            - { name: external-etcd, mountPath: /external-etcd, readOnly: true }
            {{- end }}
            {{- range $plane.apiServer.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      containers:
        - name: kube-controller-manager
          image: {{ $plane.controllerManager.image | quote }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "vcsync.containerSecurity" list | nindent 10 }}
          command:
            - kube-controller-manager
            - --kubeconfig=/config/controller-manager.kubeconfig
            # Nodes and volumes are the host's. With the first of these on, Pods would be evicted while the syncer is down.
            - --controllers=*,-nodelifecycle,{{ if not $hasScheduler }}-taint-eviction-controller,{{ end }}-nodeipam,-ttl,-attachdetach,-persistentvolume-expander
            - --use-service-account-credentials=true
            - --leader-elect={{ $electsLeader }}
            - --profiling=false
            - --root-ca-file=/pki/ca.crt
            - --service-account-private-key-file=/pki/service-accounts.key
            - --cluster-signing-cert-file=/pki/ca.crt
            - --cluster-signing-key-file=/pki/ca.key
            {{- range $plane.controllerManager.extraArgs }}
            - {{ quote . }}
            {{- end }}
          resources: {{ toJson $plane.controllerManager.resources }}
          livenessProbe: { httpGet: { scheme: HTTPS, path: /healthz, port: 10257 }, initialDelaySeconds: 30, timeoutSeconds: 15, failureThreshold: 8 }
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
            - { name: pki, mountPath: /pki, readOnly: true }
        {{- if $hasScheduler }}
        {{- $scheduler := $plane.scheduler | default dict }}
        - name: kube-scheduler
          image: {{ $scheduler.image | default (replace "kube-controller-manager" "kube-scheduler" $plane.controllerManager.image) | quote }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "vcsync.containerSecurity" list | nindent 10 }}
          command:
            - kube-scheduler
            - --config=/config/scheduler.yaml
            {{- if $electsLeader }}
            - --leader-elect=true
            {{- end }}
            {{- range $scheduler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          resources: {{ $scheduler.resources | default $plane.controllerManager.resources | toJson }}
          livenessProbe: { httpGet: { scheme: HTTPS, path: /healthz, port: 10259 }, initialDelaySeconds: 30, timeoutSeconds: 15, failureThreshold: 8 }
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
            - { name: pki, mountPath: /pki, readOnly: true }
        {{- end }}
      volumes:
        - { name: config, configMap: { name: {{ include "vcsync.name" . }}-control-plane } }
        - { name: pki, secret: { secretName: {{ include "vcsync.name" . }}-control-plane } }
        {{- if $isExternal }}
        - { name: external-etcd, secret: { secretName: {{ include "vcsync.text" $plane.etcd.external.secret | quote }} } }
        {{- end }}
        {{- range $plane.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  {{- if not $isExternal }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with include "vcsync.text" $plane.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: { requests: { storage: {{ $plane.storage.size | quote }} } }
  {{- end }}
{{- if eq $layout "3-members" }}
---
# The members find each other by these names, and must do so before any of them is ready.
apiVersion: v1
kind: Service
metadata: {{- include "vcsync.metadata" (list . "control-plane") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "vcsync.selector" (list . "control-plane") | nindent 4 }}
  ports: [{ name: etcd-client, port: 2379 }, { name: etcd-peer, port: 2380 }]
{{- end }}
{{- if $isReplicated }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "vcsync.metadata" (list . "control-plane") | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "vcsync.selector" (list . "control-plane") | nindent 6 }}
{{- end }}
{{- end }}
