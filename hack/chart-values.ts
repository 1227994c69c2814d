// The schema of the chart's values. `tenant` and the rules take theirs from the config file's.
import * as z from 'zod';
import { gatewaySchema } from '../src/config/gateway-schema.js';
import { configSchema, rulesSchema } from '../src/config/schema.js';

const text = z.string();
const texts = z.array(text);
const map = z.record(text, z.unknown());
const maps = z.array(map);
/** YAML and `--set` read a name such as 2026 as a number. The templates turn it back into text. */
const name = z.union([text, z.number()]);
const textMap = z.record(text, z.union([text, z.number(), z.boolean()]));
const quantity = z.union([z.number(), text.regex(/^[0-9.]+([a-zA-Z]{1,2}|[eE][-+]?[0-9]+)?$/)]);
const quantities = z.record(text, quantity);
const resources = z.strictObject({ requests: quantities, limits: quantities }).partial();
const program = { image: text.min(1), extraArgs: texts, resources };
const rules = z.array(
  z.strictObject({ apiGroups: texts, resources: texts, resourceNames: texts.optional(), verbs: texts }),
);

const tenant = z
  .strictObject({
    ...configSchema.shape.tenants.element.shape,
    name: z.union([text.regex(/^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$/), z.int().min(0)]),
    gateway: gatewaySchema.pick({ address: true, clientName: true, nodePortRange: true }).partial(),
  })
  .partial()
  .required({ preset: true });

const controlPlane = z.strictObject({
  enabled: z.boolean(),
  serviceCidr: text.regex(/^([0-9a-f.:]+\/[0-9]+(,[0-9a-f.:]+\/[0-9]+)?)?$/),
  nodePortRange: text.regex(/^[0-9]+-[0-9]+$/),
  url: text.regex(/^(https:\/\/\S+)?$/),
  extraNames: z.array(text.regex(/^(\*\.)?[-a-z0-9.:]+$/)),
  service: z.strictObject({
    type: z.enum(['ClusterIP', 'NodePort', 'LoadBalancer']),
    clusterIP: text.regex(/^[0-9a-f.:]*$/),
    nodePort: z.int().min(0).max(65535),
    annotations: textMap,
  }),
  storage: z.strictObject({ size: quantity, className: name }),
  extraVolumes: maps,
  etcd: z.strictObject(program),
  apiServer: z.strictObject({ ...program, extraVolumeMounts: maps }),
  controllerManager: z.strictObject(program),
});

// A value that is added later must be optional, since `helm upgrade --reuse-values` does not add its default.
const values = z.strictObject({
  // Helm gives this to a chart that is another's dependency.
  global: map.nullish(),
  enabled: z.boolean().optional(),
  fullnameOverride: text.optional(),
  configCheck: z.strictObject({ enabled: z.boolean() }).optional(),
  image: z.strictObject({
    repository: text.min(1),
    tag: name,
    pullPolicy: z.enum(['Always', 'IfNotPresent', 'Never']),
  }),
  imagePullSecrets: z.array(z.strictObject({ name })),
  tenant,
  ...rulesSchema.shape,
  replicas: z.int().min(0).max(100),
  syncer: z.strictObject({
    logLevel: z.enum(['debug', 'info', 'warn', 'error']),
    kubeconfigSecret: name,
    gatewaySecret: name,
    resources,
    extraEnv: maps,
    extraVolumes: maps,
    extraVolumeMounts: maps,
  }),
  controlPlane,
  certificates: z.strictObject({ lifetimeDays: z.int().min(1).max(1200), resources }),
  dns: z.strictObject({ enabled: z.boolean(), image: text.min(1), replicas: z.int().min(1).max(100), resources }),
  priorityClassName: name,
  nodeSelector: textMap,
  tolerations: maps,
  podAnnotations: textMap,
  podSecurityContext: map.nullish(),
  omitUserIds: z.union([z.boolean(), z.literal('auto')]).optional(),
  rbac: z.strictObject({
    namespaceAdmin: z.boolean().optional(),
    clusterWide: z.boolean(),
    extraRules: rules,
    extraClusterRules: rules,
  }),
  quota: z.strictObject({ enabled: z.boolean(), compute: quantities.optional(), objects: quantities.optional() }),
  limitRange: z.strictObject({
    enabled: z.boolean(),
    container: z.partialRecord(z.enum(['default', 'defaultRequest', 'min', 'max', 'maxLimitRequestRatio']), quantities),
  }),
  networkPolicy: z.strictObject({
    enabled: z.boolean(),
    outside: z.array(z.strictObject({ cidr: text, except: texts.optional() })),
    extraIngress: maps,
    extraEgress: maps,
  }),
  uninstall: z.strictObject({ keepWorkloads: z.boolean(), deleteData: z.boolean() }),
});

export function chartValuesSchema(): object {
  return z.toJSONSchema(values, {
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
