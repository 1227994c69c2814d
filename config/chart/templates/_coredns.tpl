{{/* The manifests of the tenant's DNS. They go into the tenant's cluster, as a bundle. */}}
{{- define "vcsync.coredns" -}}
{{- $domain := include "vcsync.clusterDomain" . -}}
{{- $service := .Values.tenant.dnsService | default "kube-system/kube-dns" -}}
{{- if ne $service "kube-system/kube-dns" }}
{{- fail "tenant.dnsService names your own DNS Service, so the chart must not install CoreDNS; set dns.enabled=false, or remove tenant.dnsService" }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  name: kube-dns
  labels: { k8s-app: kube-dns }
spec:
  selector: { k8s-app: kube-dns }
  ports:
    - { name: dns, port: 53, targetPort: 1053, protocol: UDP }
    - { name: dns-tcp, port: 53, targetPort: 1053, protocol: TCP }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: coredns }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: 'system:coredns' }
rules:
  - { apiGroups: [''], resources: [endpoints, services, pods, namespaces], verbs: [list, watch] }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: 'system:coredns' }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'system:coredns' }
subjects: [{ kind: ServiceAccount, name: coredns, namespace: kube-system }]
---
apiVersion: v1
kind: ConfigMap
metadata: { name: coredns }
data:
  Corefile: |
    .:1053 {
        errors
        health {
            lameduck 5s
        }
        ready
        # On the host's network, the address of the Service "kubernetes" is that of the host's API server.
        hosts /dev/null {
            {$KUBERNETES_SERVICE_HOST} kubernetes.default.svc.{{ $domain }}
            ttl 5
            reload 0
            fallthrough
        }
        kubernetes {{ $domain }} in-addr.arpa ip6.arpa {
            pods insecure
            # vcsync labels each Service whose cluster IP may be someone else's on the host.
            labels !vcsync.io/hidden-from-dns
            fallthrough in-addr.arpa ip6.arpa
        }
        prometheus :9153
        {{- /* CoreDNS uses the first `forward` that matches, so these lines come before the one for all names. */}}
        {{- with .Values.dns.extraConfig }}
        {{- trim . | nindent 8 }}
        {{- end }}
        forward . /etc/resolv.conf
        cache 30
        loadbalance
        reload
    }
    {{- with .Values.dns.extraServerBlocks }}
    {{- trim . | nindent 4 }}
    {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: coredns
  labels: { k8s-app: kube-dns }
spec:
  replicas: {{ .Values.dns.replicas }}
  selector:
    matchLabels: { k8s-app: kube-dns }
  template:
    metadata:
      labels: { k8s-app: kube-dns }
    spec:
      serviceAccountName: coredns
      # The node's resolver, which knows none of the host's Services.
      dnsPolicy: Default
      enableServiceLinks: false
      securityContext:
        {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
        {{- merge (deepCopy .Values.podSecurityContext) $restricted | toYaml | nindent 8 }}
      containers:
        - name: coredns
          image: {{ .Values.dns.image | quote }}
          args: [-conf, /etc/coredns/Corefile]
          {{- /* Upstream's program has this as a file capability, and cannot be started without it. */}}
          {{- include "vcsync.containerSecurity" (list "NET_BIND_SERVICE") | nindent 10 }}
          resources: {{ toJson .Values.dns.resources }}
          ports:
            - { name: dns, containerPort: 1053, protocol: UDP }
            - { name: dns-tcp, containerPort: 1053, protocol: TCP }
            - { name: metrics, containerPort: 9153 }
          readinessProbe: { httpGet: { path: /ready, port: 8181 }, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 5 }
          livenessProbe: { httpGet: { path: /health, port: 8080 }, initialDelaySeconds: 60, timeoutSeconds: 5, failureThreshold: 5 }
          volumeMounts: [{ name: config, mountPath: /etc/coredns, readOnly: true }]
      volumes: [{ name: config, configMap: { name: coredns } }]
{{- end }}
