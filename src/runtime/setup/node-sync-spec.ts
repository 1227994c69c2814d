import type { FromHostConfig } from '../../config/mirror-schema.js';
import type { TenantConfig } from '../../config/schema.js';
import type { KindImport } from '../../mirror/kind.js';
import { factsOnly } from '../../mirror/kinds/node-facts.js';
import { withoutHeartbeat } from '../../mirror/kinds/node-status.js';
import { syncSpecFromHost, type SyncSpec } from '../../mirror/mapping/sync-spec.js';
import { NODE_FACTS } from '../../mirror/optional-features.js';

/** Says why the options of `fromHost.nodes` do not suit the tenant's `scheduling`, if they do not. */
export function nodeOptionProblem(
  { scheduling }: TenantConfig,
  config: { all?: boolean | undefined } | false,
): string | undefined {
  if (scheduling === 'host' || (config && config.all !== false)) return undefined;
  const wrong = config ? 'has all: false' : 'is turned off';
  return `${wrong}, but with scheduling: tenant the tenant's scheduler needs the real nodes; remove that setting, or limit the nodes with a selector`;
}

export function nodeSyncSpec(tenant: TenantConfig, kind: KindImport, config: FromHostConfig): SyncSpec {
  const syncSpec = { ...syncSpecFromHost(tenant, kind, config, {}), heartbeat: config.heartbeat ?? true };
  if (tenant.scheduling === 'tenant') {
    const forced = Object.entries(tenant.isolation.force.nodeSelector).map(([key, value]) => `${key}=${value}`);
    const from = { ...syncSpec.from, labelSelector: [syncSpec.from.labelSelector, ...forced].join(',') };
    return { ...syncSpec, from, reduceSource: withoutHeartbeat };
  }
  if (config.all ?? config.selector !== undefined) return { ...syncSpec, reduceSource: withoutHeartbeat };
  const fallback = { ...syncSpec, onlyPlaceholders: true };
  return { ...fallback, reduceSource: factsOnly, optional: { feature: NODE_FACTS, fallback } };
}
