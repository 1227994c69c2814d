# Values under which a tenant can run Kubernetes' conformance tests.
#
# They let the tenant take over the host's nodes, so use them only on a host that no other team uses. The release's
# namespace must not enforce the baseline or restricted Pod Security Standard.
tenant:
  # For the tests that label and taint nodes, give them extended resources, and preempt Pods.
  scheduling: tenant
  toHost:
    runtimeclasses: true
  isolation:
    allow:
      # For the tests that use hostNetwork, hostPath and hostPort.
      privileged: true
      runtimeHandlers: [runc, test-handler]
