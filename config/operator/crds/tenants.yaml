# "npm run docs" writes this file from the schemas in src/operator/api.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenants.vcsync.io
spec:
  group: vcsync.io
  names:
    kind: Tenant
    listKind: TenantList
    plural: tenants
    singular: tenant
    categories:
      - vcsync
  scope: Namespaced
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
        - name: Class
          type: string
          jsonPath: .spec.className
        - name: Version
          type: string
          jsonPath: .status.kubernetesVersion
        - name: Problems
          type: integer
          jsonPath: .status.problems.total
        - name: Endpoint
          type: string
          jsonPath: .status.endpoint
          priority: 1
        - name: Revision
          type: string
          jsonPath: .status.classRevision
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                className:
                  type: string
                  minLength: 1
                  maxLength: 253
                  description: The name of the TenantClass.
                sleep:
                  description: '`true` stops every Pod of the tenant, and keeps its data and addresses.'
                  type: boolean
                version:
                  description: A Kubernetes version, by its name in the class's `allow.versions`. Quote a name such as `'1.34'`.
                  type: string
                  pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]{0,62}$
                size:
                  description: A size, by its name in the class's `allow.sizes`.
                  type: string
                  pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]{0,62}$
                bundles:
                  description: Manifests to keep applied in the tenant cluster.
                  maxItems: 16
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        pattern: ^[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?$
                        description: The bundle's name. It must differ from `coredns` and from the class's bundles.
                      source:
                        type: object
                        properties:
                          git:
                            description: A git repository.
                            type: object
                            properties:
                              url:
                                type: string
                                minLength: 1
                                maxLength: 512
                                description: The repository's URL, which the class must allow.
                              ref:
                                description: A branch, a tag or a full commit ID. If omitted, the default branch.
                                type: string
                                minLength: 1
                                maxLength: 512
                              path:
                                description: The folder to read inside the repository.
                                type: string
                                minLength: 1
                                maxLength: 512
                            required:
                              - url
                          chart:
                            description: A Helm chart. The class must allow the renderer `helm`.
                            type: object
                            properties:
                              repository:
                                type: string
                                minLength: 1
                                maxLength: 512
                                description: An HTTP chart repository or an OCI registry, which the class must allow.
                              name:
                                description: The chart's name.
                                type: string
                                minLength: 1
                                maxLength: 512
                              version:
                                description: An exact version, or a range such as `1.x`.
                                type: string
                                minLength: 1
                                maxLength: 512
                            required:
                              - repository
                          inline:
                            description: Manifests as YAML text, if the class allows them.
                            type: string
                            maxLength: 65536
                          helm:
                            description: Renders the source as a Helm chart, if the class allows it. Optional with `chart`.
                            type: object
                            properties:
                              releaseName:
                                description: The name of the Helm release. If omitted, the bundle's name.
                                type: string
                                minLength: 1
                                maxLength: 512
                              values:
                                description: Values for the chart. Whoever can read the Tenant can read them.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              hooks:
                                description: Runs the chart's install and upgrade hooks in the tenant cluster.
                                type: boolean
                          kustomize:
                            description: Renders the source with kustomize, if the class allows it. Write `{}` for no options.
                            type: object
                            properties:
                              path:
                                description: The overlay to build, relative to `git.path`.
                                type: string
                                minLength: 1
                                maxLength: 512
                        x-kubernetes-validations:
                          - rule: '[has(self.git), has(self.chart), has(self.inline)].exists_one(isSet, isSet)'
                            message: must have exactly one of git, chart and inline
                        description: Where the manifests come from.
                      namespace:
                        description: The tenant cluster's namespace for manifests that have none.
                        type: string
                        pattern: ^[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?$
                      prune:
                        description: Deletes objects that were removed from the manifests.
                        type: boolean
                      suspend:
                        description: Stops runs and drift correction, and leaves the objects as they are.
                        type: boolean
                      wait:
                        description: Makes a run last until every object is ready.
                        type: boolean
                      onDrift:
                        description: What happens when someone else changes a field.
                        type: string
                        enum:
                          - revert
                          - report
                    required:
                      - name
                      - source
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - name
                deletionPolicy:
                  description: Whether deleting the Tenant also deletes its PVCs, etcd's PVCs and its certificate authorities.
                  type: string
                  enum:
                    - KeepData
                    - DeleteData
                  default: KeepData
                adopt:
                  description: '`true` adopts the Helm release of the same name and namespace, if the class allows it.'
                  type: boolean
              required:
                - className
              description: What its owner asks for.
            status:
              description: What the operator last saw.
              type: object
              properties:
                observedGeneration:
                  description: The generation that the operator last saw.
                  type: integer
                conditions:
                  description: The standard conditions, such as `Ready`.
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
                endpoint:
                  description: The URL of the tenant's API server.
                  type: string
                kubeconfigSecret:
                  description: The Secret in this namespace whose key `kubeconfig` is for the tenant's administrator.
                  type: string
                problems:
                  description: The problems that the tenant's syncer reports.
                  type: object
                  properties:
                    total:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                      description: The sum of the counts in `byType`.
                    byType:
                      description: The counts that `vcsync list -o json` has.
                      type: object
                      additionalProperties:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                  required:
                    - total
                lastSnapshot:
                  description: The newest complete snapshot of the tenant.
                  type: object
                  properties:
                    id:
                      type: string
                      description: Its ID, for `vcsync snapshot restore --id`.
                    createdAt:
                      type: string
                      description: When it was taken.
                    unreadVolumeCount:
                      description: How many PVCs hold data that it lacks, wholly or in part.
                      type: integer
                  required:
                    - id
                    - createdAt
                kubernetesVersion:
                  description: The version with which the control plane was last ready. An upgrade is checked against it.
                  type: string
                vcsyncVersion:
                  description: The version of the tenant's syncer.
                  type: string
                tenantName:
                  description: The chart's `tenant.name`, to which the copies on the host belong.
                  type: string
                hostNamespacePattern:
                  description: The pattern of the tenant's host namespaces, if it has any.
                  type: string
                classRevision:
                  description: The revision of the class that was last applied.
                  type: string
                appliedGeneration:
                  description: The generation that was last applied.
                  type: integer
                updateStartedAt:
                  description: When this Tenant, which was ready, took a new class revision. It is removed once it is ready again.
                  type: string
                  format: date-time
                podsLostOnSleep:
                  description: The Pods that have no controller, and so would not come back after sleep.
                  type: object
                  properties:
                    count:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                      description: How many there are.
                    names:
                      description: The first 20, each as `NAMESPACE/NAME` in the tenant cluster.
                      maxItems: 20
                      type: array
                      items:
                        type: string
                  required:
                    - count
          required:
            - spec
          description: A tenant cluster. Its name is the release's name, and its namespace is the host namespace.
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,36}[a-z0-9])?$')
              message: a Tenant's name must start with a letter, end with a letter or digit, and have at most 38 lower-case letters, digits and dashes
