import * as z from 'zod';
import { entries, type JsonObject } from '../../json/value.js';
import type { TenantLocation } from '../config-flags.js';
import type { ValuesKey } from './values.js';

// The defaults of vcluster's chart, which Helm merges into the file's values.
const QUOTA = {
  'requests.cpu': '10',
  'requests.memory': '20Gi',
  'requests.storage': '100Gi',
  'requests.ephemeral-storage': '60Gi',
  'limits.cpu': '20',
  'limits.memory': '40Gi',
  'limits.ephemeral-storage': '160Gi',
  'services.nodeports': '0',
  'services.loadbalancers': '1',
  'count/endpoints': '40',
  'count/pods': '20',
  'count/services': '20',
  'count/secrets': '100',
  'count/configmaps': '100',
  'count/persistentvolumeclaims': '20',
};
const LIMITS = {
  default: { 'ephemeral-storage': '8Gi', memory: '512Mi', cpu: '1' },
  defaultRequest: { 'ephemeral-storage': '3Gi', memory: '128Mi', cpu: '100m' },
  min: {},
  max: {},
};

const quantitySchema = z.union([z.string(), z.number()], { error: 'must be a quantity, such as 10 or 20Gi' });

function merged(key: ValuesKey, defaults: JsonObject, values: z.ZodType): JsonObject | undefined {
  const kept = entries({ ...defaults, ...key.map(values) }).filter(([, value]) => value !== null);
  return kept.length > 0 && key.value !== null ? Object.fromEntries(kept) : undefined;
}

function manifestOf(kind: string, key: ValuesKey, { name }: TenantLocation, spec: JsonObject): JsonObject {
  const [labels, annotations] = ['labels', 'annotations'].map((part) => merged(key.at(part), {}, z.string()));
  return { apiVersion: 'v1', kind, metadata: { name, labels, annotations }, spec };
}

/** Builds the ResourceQuota and the LimitRange for the host namespace. With `auto`, each is on if the other is on. */
export function hostPolicies(policies: ValuesKey, location: TenantLocation): JsonObject[] {
  const [quota, range] = [policies.at('resourceQuota'), policies.at('limitRange')];
  const [quotaFlag, rangeFlag] = [quota.at('enabled').flag(), range.at('enabled').flag()];
  const manifests: JsonObject[] = [];
  if (quotaFlag ?? rangeFlag) {
    manifests.push(
      manifestOf('ResourceQuota', quota, location, {
        hard: merged(quota.at('quota'), QUOTA, quantitySchema),
        scopes: quota.at('scopes').take(z.array(z.string())),
        scopeSelector: quota.at('scopeSelector').take(z.object({})),
      }),
    );
  } else quota.markDisabled();
  if (rangeFlag ?? quotaFlag) {
    const parts = Object.entries(LIMITS).map(
      ([part, defaults]) => [part, merged(range.at(part), defaults, quantitySchema)] as const,
    );
    manifests.push(
      manifestOf('LimitRange', range, location, { limits: [{ type: 'Container', ...Object.fromEntries(parts) }] }),
    );
  } else range.markDisabled();
  policies
    .at('networkPolicy')
    .omitIfOn(
      `vcsync does not isolate the network; turn on networkPolicy in its chart, or write one for the label vcsync.io/tenant=${location.name}`,
    );
  policies
    .at('centralAdmission')
    .omit(
      'vcsync does not enforce webhooks in the tenant cluster; install them on the host, where they see every copy',
    );
  return manifests;
}

/** Returns the Pod Security Standard that the file asks for, if any. */
export function podSecurityOf(policies: ValuesKey, { hostNamespace }: TenantLocation): string | undefined {
  const key = policies.at('podSecurityStandard');
  const level = key.text(z.enum(['privileged', 'baseline', 'restricted']));
  if (level === 'restricted') {
    const command = `kubectl label namespace ${hostNamespace} pod-security.kubernetes.io/enforce=restricted`;
    key.omit(`vcsync enforces baseline; on the host, run: ${command}`);
  }
  return level;
}
