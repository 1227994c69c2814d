apiVersion: v2
name: vcsync-operator
description: The operator that turns each Tenant object into a virtual Kubernetes cluster.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.30.0-0'
