import { hash } from 'node:crypto';
import { stableJson } from '../../json/text.js';
import { refusal } from '../api/refusal.js';
import { classRevision, type TenantClass } from '../api/tenant-class.js';
import type { Tenant } from '../api/tenant.js';
import { valuesFor, type InstalledRelease, type TenantValues } from '../api/values.js';
import type { Fault } from '../fault.js';
import type { Chart } from '../install/chart.js';
import type { OperatorContext } from './context.js';

export interface WantedRelease extends TenantValues {
  readonly tenantClass: TenantClass;
  /** A digest of everything that the rendered manifests depend on. */
  readonly inputs: string;
}

export function revisionOf(tenantClass: TenantClass, { revision, operatorValues }: Chart): string {
  return classRevision(tenantClass, { chart: revision, values: operatorValues });
}

/** Decides from the caches what a Tenant is to get, or why it gets nothing. */
export function wantedFor(
  tenant: Tenant,
  installed: InstalledRelease | undefined,
  { watches, chart }: Pick<OperatorContext, 'watches' | 'chart'>,
): WantedRelease | (Fault & { readonly type: 'refused' }) {
  const { className } = tenant.spec;
  const tenantClass: TenantClass | undefined = watches.classes.get(className);
  if (!tenantClass) {
    const message = `the TenantClass ${className} does not exist; create it, or correct spec.className`;
    return { type: 'refused', reason: 'ClassNotFound', message };
  }
  const namespace = watches.namespaces.get(tenant.metadata.namespace ?? '');
  // Without its labels, a selector such as `DoesNotExist` would match. The namespace's watch event follows.
  if (!namespace) return refusal('NamespaceNotAllowed', 'the operator has not seen this namespace yet');
  const result = valuesFor({
    tenant,
    tenantClass,
    namespaceLabels: namespace.metadata.labels,
    chartDefaults: chart.defaults,
    operatorValues: chart.operatorValues,
    installed,
  });
  if (result.type === 'refused') return result;
  return { ...result, tenantClass, inputs: hash('sha256', stableJson([chart.revision, result.values])) };
}
