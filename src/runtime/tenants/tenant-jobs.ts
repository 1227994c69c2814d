import { isDeepStrictEqual } from 'node:util';
import type { GatewayConfig } from '../../config/gateway-schema.js';
import type { Config, RulesConfig } from '../../config/schema.js';
import type { ClusterClient } from '../../converge/cluster-client.js';
import type { TenantSetup } from '../setup/setup.js';

/** One long-running part of a tenant, as data. `ManagedTenant` runs it. */
export type TenantJob = {
  /** `TENANT/KIND`, as it appears in logs. */
  readonly key: string;
  readonly setup: TenantSetup;
  /** The job is restarted when its `settings` or its `clients` change. */
  readonly settings: unknown;
  readonly clients: readonly ClusterClient[];
} & (
  | { readonly kind: 'mirror' | 'bundles'; readonly rules: RulesConfig }
  | { readonly kind: 'gateway'; readonly gateway: GatewayConfig }
  | { readonly kind: 'lease'; readonly durationMs: number }
);

/** The mirror and the bundles run only on the leader. Every replica runs the other jobs. */
export function needsLeadership({ kind }: TenantJob): boolean {
  return kind === 'mirror' || kind === 'bundles';
}

export function isSameJob(a: TenantJob, b: TenantJob): boolean {
  return (
    a.key === b.key &&
    isDeepStrictEqual(a.settings, b.settings) &&
    a.clients.every((client, index) => client === b.clients[index])
  );
}

/** Lists the jobs that a config requires for one tenant. */
export function jobsOf(setup: TenantSetup, config: Config): TenantJob[] {
  const { bundles, gateway, ...tenant } = setup.tenant;
  const { replaceRules, immutableFields, leaderElection } = config;
  const rules = { replaceRules, immutableFields };
  const host = tenant.host ?? config.host;
  const settings = { ...tenant, gateway, host, rules, leaderElection };
  const base = { setup, clients: [setup.host.client, setup.virtual.client] };
  const keyOf = (kind: TenantJob['kind']): string => `${tenant.name}/${kind}`;

  const jobs: TenantJob[] = [{ ...base, kind: 'mirror', key: keyOf('mirror'), rules, settings }];
  if (bundles.length > 0)
    jobs.push({ ...base, kind: 'bundles', key: keyOf('bundles'), rules, settings: { ...settings, bundles } });
  if (gateway)
    jobs.push({ ...base, kind: 'gateway', key: keyOf('gateway'), gateway, settings: { ...tenant, gateway, host } });
  if (leaderElection) {
    jobs.push({
      kind: 'lease',
      key: keyOf('lease'),
      setup,
      durationMs: leaderElection.leaseDuration.ms,
      settings: [host, tenant.hostNamespace, leaderElection],
      clients: [setup.host.client],
    });
  }
  return jobs;
}
