apiVersion: v2
name: vcsync
description: A virtual Kubernetes cluster whose Pods run in one namespace of the host.
type: application
version: 0.1.0
appVersion: 0.1.0
# The control plane's Pod starts and stops its programs in order, as sidecars.
kubeVersion: '>=1.30.0-0'
