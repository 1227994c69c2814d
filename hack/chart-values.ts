// The schema of the chart's values. `tenant` and the rules take theirs from the config file's.
// `npm run docs` copies the descriptions to the reference page and to the comments of values.yaml.
import * as z from 'zod';
import { gatewaySchema } from '../src/config/gateway-schema.js';
import { configSchema, rulesSchema } from '../src/config/schema.js';
import { ingress, podMonitor, tlsRoute } from './chart-access-values.js';
import { controlPlaneReplicas, etcdValues } from './chart-values-etcd.js';
import { snapshotValues } from './chart-values-snapshots.js';

const text = z.string();
const texts = z.array(text);
const map = z.record(text, z.unknown());
const maps = z.array(map);
/** YAML and `--set` read a name such as 2026 as a number. The templates turn it back into text. */
const name = z.union([text, z.number()]);
const textMap = z.record(text, z.union([text, z.number(), z.boolean()]));
const quantity = z.union([z.number(), text.regex(/^[0-9.]+([a-zA-Z]{1,2}|[eE][-+]?[0-9]+)?$/)]);
const quantities = z.record(text, quantity);
const resources = z
  .strictObject({ requests: quantities, limits: quantities })
  .partial()
  .describe("The container's resource requests and limits.");
const image = text.min(1).describe('The container image.');
/** YAML reads a carriage return and some Unicode separators as line breaks, which would end the Corefile early. */
const corefileText = text.regex(/^[\t\n -~]*$/).optional();
const program = { image, extraArgs: texts.describe('Additional command-line flags.'), resources };
const rules = z.array(
  z.strictObject({ apiGroups: texts, resources: texts, resourceNames: texts.optional(), verbs: texts }),
);

const tenantShape = configSchema.shape.tenants.element.shape;
const tenant = z
  .strictObject({
    ...tenantShape,
    name: z
      .union([text.regex(/^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$/), z.int().min(0)])
      .describe("The tenant's name. If empty, the release's name. It cannot change later."),
    limits: tenantShape.limits.describe(
      "Limits on the tenant's cached objects. The default fits the syncer's memory limit, so raise the two together.",
    ),
    gateway: gatewaySchema
      .pick({ address: true, clientName: true, nodePortRange: true })
      .partial()
      .describe('Gateway settings. They are used only without a control plane, and with `syncer.gatewaySecret`.'),
  })
  .partial()
  .required({ preset: true });

const controlPlane = z.strictObject({
  enabled: z.boolean().describe('`false` installs the syncer alone, for a tenant cluster that already exists.'),
  replicas: controlPlaneReplicas,
  serviceCidr: text
    .regex(/^([0-9a-f.:]+\/[0-9]+(,[0-9a-f.:]+\/[0-9]+)?)?$/)
    .describe("The host's Service CIDR. If empty, the first install detects it."),
  nodePortRange: text.regex(/^[0-9]+-[0-9]+$/).describe("The range of node ports. It must be the same as the host's."),
  url: text
    .regex(/^(https:\/\/\S+)?$/)
    .describe(
      'The URL at which users reach the API server. If empty, the host name of the Ingress or the TLSRoute, or else `vcsync connect` finds an address.',
    ),
  extraNames: z
    .array(text.regex(/^(\*\.)?[-a-z0-9.:]+$/))
    .describe("Additional DNS names and IP addresses for the API server's certificate."),
  service: z
    .strictObject({
      type: z.enum(['ClusterIP', 'NodePort', 'LoadBalancer']).describe("The Service's type."),
      clusterIP: text.regex(/^[0-9a-f.:]*$/).describe('A fixed cluster IP. If empty, the host assigns one.'),
      nodePort: z.int().min(0).max(65535).describe('A fixed node port. If 0, the host assigns one.'),
      annotations: textMap.describe("The Service's annotations."),
    })
    .describe("The Service in front of the tenant's API server."),
  ingress,
  tlsRoute,
  storage: z
    .strictObject({
      size: quantity.describe('The size of the PVC.'),
      className: name.describe("The StorageClass of the PVC. If empty, the host's default class."),
    })
    .describe("etcd's PersistentVolumeClaim (PVC). These values cannot change later; edit the PVC itself instead."),
  extraVolumes: maps.describe("Additional volumes of the control plane's Pod, which the API server can mount."),
  etcd: z.strictObject({ ...program, ...etcdValues }).describe('The etcd container.'),
  apiServer: z
    .strictObject({ ...program, extraVolumeMounts: maps.describe('Mounts for `controlPlane.extraVolumes`.') })
    .describe('The kube-apiserver container.'),
  controllerManager: z.strictObject(program).describe('The kube-controller-manager container.'),
  scheduler: z
    .strictObject({
      ...program,
      image: text.describe(
        "The container image. If empty, kube-scheduler from the controller manager's registry, with its tag.",
      ),
    })
    .partial()
    .optional()
    .describe('The kube-scheduler container. It runs only with `tenant.scheduling: tenant`.'),
});

// A value that is added later must be optional, since `helm upgrade --reuse-values` does not add its default.
export const chartValues = z.strictObject({
  global: map.nullish().describe('Helm passes this to every subchart. The chart accepts and ignores it.'),
  enabled: z
    .boolean()
    .optional()
    .describe('`false` renders nothing. A parent chart can use this value as the condition of its dependency.'),
  fullnameOverride: text
    .optional()
    .describe(
      "Replaces the release's name, for example if a parent chart includes this chart twice. It cannot change later.",
    ),
  configCheck: z
    .strictObject({ enabled: z.boolean().describe('`false` skips the check.') })
    .optional()
    .describe('A Job that fails an upgrade if the syncer would reject the new config.'),
  image: z
    .strictObject({
      repository: text.min(1).describe("The image's repository."),
      tag: name.describe("The image's tag. If empty, the chart's `appVersion`."),
      pullPolicy: z.enum(['Always', 'IfNotPresent', 'Never']).describe("The image's pull policy."),
    })
    .describe(
      "vcsync's image. None is published, so build the Dockerfile and push the image to a registry that the host can reach.",
    ),
  imagePullSecrets: z
    .array(z.strictObject({ name }))
    .describe("Pull Secrets for the chart's Pods except CoreDNS, each as `{ name: SECRET }`."),
  tenant: tenant.describe(
    "Any keys of a tenant in vcsync's config file. The chart sets `hostNamespace`, `kubeconfig` and, with a control plane, `apiService` and `gateway`.",
  ),
  ...rulesSchema.shape,
  sleep: z
    .boolean()
    .optional()
    .describe('Scales every workload of the release to 0. `vcsync sleep` then deletes the Pods of the tenant.'),
  replicas: z
    .int()
    .min(0)
    .max(100)
    .describe('The number of syncer Pods. One is the leader, and all serve logs and exec.'),
  syncer: z
    .strictObject({
      logLevel: z.enum(['debug', 'info', 'warn', 'error']).describe('The lowest level that is logged.'),
      kubeconfigSecret: name.describe(
        'Without a control plane: a Secret whose key `kubeconfig` gives access to the tenant cluster.',
      ),
      gatewaySecret: name.describe(
        'Without a control plane: a Secret with `tls.crt`, `tls.key` and `ca.crt`, valid for `tenant.gateway.address`.',
      ),
      resources,
      extraEnv: maps.describe('Additional environment variables.'),
      extraVolumes: maps.describe("Additional volumes, for example with a bundle's git credentials."),
      extraVolumeMounts: maps.describe(
        'Mounts for `syncer.extraVolumes`. Under `tenant`, name their files by absolute paths.',
      ),
    })
    .describe('The container that runs `vcsync run`.'),
  controlPlane: controlPlane.describe(
    "The tenant's etcd, kube-apiserver and kube-controller-manager, in one Pod for each replica.",
  ),
  certificates: z
    .strictObject({
      lifetimeDays: z
        .int()
        .min(1)
        .max(1200)
        .describe('How many days a certificate is valid. It is renewed when two thirds of them have passed.'),
      resources,
    })
    .describe('The Deployment that creates and renews the certificates.'),
  dns: z
    .strictObject({
      enabled: z.boolean().describe("Installs CoreDNS. It needs the chart's control plane and the preset `workloads`."),
      image,
      replicas: z.int().min(1).max(100).describe('The number of CoreDNS Pods.'),
      resources,
      extraConfig: corefileText.describe(
        'Lines to add to the main server block of the Corefile, such as `log` or a `rewrite`. CoreDNS reloads them without a restart.',
      ),
      extraServerBlocks: corefileText.describe(
        'Server blocks to add to the Corefile, such as one for a stub domain. Each must listen on port 1053, as in `corp.example:1053 { … }`.',
      ),
    })
    .describe('CoreDNS, which the syncer applies as a bundle in the tenant cluster.'),
  priorityClassName: name.describe("The PriorityClass of the chart's own Pods."),
  nodeSelector: textMap.describe(
    "The node selector of the chart's own Pods. For the tenant's Pods, use `tenant.isolation.force`.",
  ),
  tolerations: maps.describe("The tolerations of the chart's own Pods."),
  podAnnotations: textMap.describe("Annotations for the chart's own Pods."),
  podSecurityContext: map.nullish().describe("The user and groups of the chart's own Pods and of CoreDNS."),
  omitUserIds: z
    .union([z.boolean(), z.literal('auto')])
    .optional()
    .describe(
      '`true` lets the host assign `runAsUser`, `runAsGroup` and `fsGroup`. `auto` does so on OpenShift, unless you have changed them.',
    ),
  rbac: z
    .strictObject({
      namespaceAdmin: z
        .boolean()
        .optional()
        .describe(
          '`true` creates only the Roles that a user with the `admin` role in the namespace may create. Helm prints the others.',
        ),
      clusterWide: z.boolean().describe("`false` grants no permission outside the release's namespace."),
      extraRules: rules.describe(
        "Additional rules for the syncer's Role. Custom resources need them, and `vcsync rbac` prints them.",
      ),
      extraClusterRules: rules.describe("Additional rules for the syncer's ClusterRole."),
    })
    .describe("The syncer's RBAC permissions on the host. Those for built-in kinds are derived from `tenant`."),
  quota: z
    .strictObject({
      enabled: z.boolean().describe('Creates the ResourceQuotas.'),
      compute: quantities
        .optional()
        .describe("Limits on Pods, CPU and memory. If `priorityClassName` is set, the chart's own Pods do not count."),
      objects: quantities.optional().describe('Limits on other objects and on storage.'),
    })
    .describe("ResourceQuotas for the release's namespace."),
  limitRange: z
    .strictObject({
      enabled: z.boolean().describe('Creates the LimitRange.'),
      container: z
        .partialRecord(z.enum(['default', 'defaultRequest', 'min', 'max', 'maxLimitRequestRatio']), quantities)
        .describe('The `default`, `defaultRequest`, `min`, `max` and `maxLimitRequestRatio` for containers.'),
    })
    .describe(
      'A LimitRange for the namespace. With a quota on CPU or memory and no LimitRange, the host rejects every Pod that has no requests.',
    ),
  networkPolicy: z
    .strictObject({
      enabled: z.boolean().describe('Creates the NetworkPolicies.'),
      outside: z
        .array(z.strictObject({ cidr: text, except: texts.optional() }))
        .describe("The external CIDRs that may be reached. `except` must cover the host's Pods, nodes and Services."),
      extraIngress: maps.describe(
        "Additional ingress rules for the tenant's Pods, for example to admit an ingress controller.",
      ),
      extraEgress: maps.describe("Additional egress rules for the tenant's Pods."),
      importedServices: z
        .record(
          text,
          z.union([
            z.literal(false),
            z.strictObject({
              podSelector: map.describe('A label selector for the Pods behind the Service.'),
              ports: maps.optional().describe('Their ports, as in a NetworkPolicy. If omitted, every port.'),
            }),
          ]),
        )
        .optional()
        .describe(
          'For each imported `HOST-NAMESPACE/NAME`: the `podSelector` and `ports` of its Pods, or `false` for no rule. By default, Helm reads them from the Service.',
        ),
    })
    .describe('NetworkPolicies that separate the tenant from the rest of the host.'),
  podMonitor,
  snapshots: z
    .strictObject({ ...snapshotValues, resources })
    .partial()
    .optional()
    .describe("A CronJob that runs `vcsync snapshot create`. It needs the chart's control plane."),
  uninstall: z
    .strictObject({
      keepWorkloads: z
        .boolean()
        .describe("`true` leaves the tenant's Pods running on the host, with no quota and no NetworkPolicy."),
      deleteData: z
        .boolean()
        .describe("`true` also deletes the tenant's PVCs, etcd's PVC and the certificate authorities."),
    })
    .describe(
      "What `helm uninstall` does besides removing the chart's objects. Both values need the chart's control plane.",
    ),
});

export function chartValuesSchema(): object {
  return z.toJSONSchema(chartValues, {
    io: 'input',
    // The newest that Helm 3 knows.
    target: 'draft-7',
    override: ({ jsonSchema }) => {
      // Go's regular expressions cannot look ahead. The syncer still checks these.
      if (/\(\?[=!]/.test(jsonSchema.pattern ?? '')) delete jsonSchema.pattern;
      delete jsonSchema.description;
      delete jsonSchema.default;
    },
  });
}
