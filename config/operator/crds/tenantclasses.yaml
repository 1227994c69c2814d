# "npm run docs" writes this file from the schemas in src/operator/api.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenantclasses.vcsync.io
spec:
  group: vcsync.io
  names:
    kind: TenantClass
    listKind: TenantClassList
    plural: tenantclasses
    singular: tenantclass
    categories:
      - vcsync
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Tenants
          type: integer
          jsonPath: .status.tenants
        - name: Updated
          type: integer
          jsonPath: .status.updatedTenants
        - name: Revision
          type: string
          jsonPath: .status.revision
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              description: The platform team's policy.
              type: object
              properties:
                values:
                  description: Values of the tenant's Helm chart.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                namespaceSelector:
                  description: The namespaces whose Tenants may use this class. If omitted, all.
                  type: object
                  properties:
                    matchLabels:
                      description: An object must have all of these labels.
                      type: object
                      additionalProperties:
                        type: string
                        pattern: ^(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                    matchExpressions:
                      description: An object's labels must meet all of these requirements.
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                            description: The key of the label.
                          operator:
                            type: string
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            description: How the label is compared with `values`.
                          values:
                            description: At least one for In and NotIn; none for the other operators.
                            type: array
                            items:
                              type: string
                              pattern: ^(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                        required:
                          - key
                          - operator
                allow:
                  description: What a Tenant may set besides `sleep` and `deletionPolicy`. By default, nothing.
                  type: object
                  properties:
                    versions:
                      description: For each name that `spec.version` may have, values to merge over `values`.
                      type: object
                      additionalProperties:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    sizes:
                      description: For each name that `spec.size` may have, values to merge over the version's.
                      type: object
                      additionalProperties:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    bundles:
                      description: What a Tenant's bundles may use.
                      type: object
                      properties:
                        urls:
                          description: The git and chart repositories. Each URL also allows the paths below it.
                          maxItems: 64
                          type: array
                          items:
                            type: string
                            pattern: ^(?:https?|oci):\/\/
                        renderers:
                          description: The renderers. Both can send requests from the syncer's Pod to URLs that a repository's files name.
                          type: array
                          items:
                            type: string
                            enum:
                              - helm
                              - kustomize
                        inline:
                          description: Allows manifests that are written in the Tenant.
                          type: boolean
                    adoption:
                      description: Allows `spec.adopt`. An adopted release keeps the `tenant.name` that its namespace records.
                      type: boolean
                rollout:
                  description: How an edit of this class, or a new version of the operator, reaches the class's Tenants.
                  type: object
                  properties:
                    maxConcurrent:
                      description: How many ready Tenants take a new revision at a time. `0` pauses the rollout.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                      default: 3
                    timeoutSeconds:
                      description: How long a Tenant may take to be ready again, before the rollout is reported as stopped.
                      type: integer
                      minimum: 1
                      maximum: 2147483647
                      default: 600
                    ignore:
                      description: Tenants, each as `NAMESPACE/NAME`, that take a new revision at once and never stop the rollout.
                      type: array
                      items:
                        type: string
                        pattern: ^[^/]+\/[^/]+$
            status:
              description: The state of the rollout.
              type: object
              properties:
                observedGeneration:
                  description: The generation that the operator last saw.
                  type: integer
                conditions:
                  description: The standard conditions, which describe the rollout.
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                        description: What the condition is about.
                      status:
                        type: string
                        enum:
                          - 'True'
                          - 'False'
                          - Unknown
                        description: Whether it holds.
                      reason:
                        description: The cause, as one word.
                        type: string
                      message:
                        description: The cause, and what to do.
                        type: string
                      observedGeneration:
                        description: The generation that the condition describes.
                        type: integer
                      lastTransitionTime:
                        description: When `status` last changed.
                        type: string
                        format: date-time
                    required:
                      - type
                      - status
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                revision:
                  description: The revision that is being rolled out.
                  type: string
                tenants:
                  description: How many Tenants name this class.
                  type: integer
                  minimum: 0
                  maximum: 2147483647
                updatedTenants:
                  description: How many of them have that revision.
                  type: integer
                  minimum: 0
                  maximum: 2147483647
          description: The chart values that Tenants get, and what they may set themselves.
