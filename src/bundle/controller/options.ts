import type { RulesConfig, TenantConfig } from '../../config/schema.js';
import type { ClusterClient } from '../../converge/cluster-client.js';
import type { Observer } from '../../converge/observer.js';
import type { Clock } from '../../queue/clock.js';

interface BundleCluster {
  readonly client: ClusterClient;
  readonly watchTimeoutMs?: number | undefined;
}

export interface BundlesOptions {
  readonly tenant: TenantConfig;
  readonly virtual: BundleCluster;
  readonly host: BundleCluster;
  readonly rules: RulesConfig;
  /** `run` keeps the bundles applied until it is stopped. `sync` and `plan` process each bundle once. */
  readonly mode: 'run' | 'sync' | 'plan';
  readonly retryRefused?: boolean | undefined;
  /** The environment for git, kustomize and helm. */
  readonly env: NodeJS.ProcessEnv;
  readonly clock: Clock;
  readonly observer: Observer;
  /** Receives one line for each run, with its reasons. */
  readonly log?: { info(details: object, message: string): void } | undefined;
  /** Called when a correction has created a deleted object again. Its outcome alone looks like any other create. */
  readonly onRecreated?: ((kind: string) => void) | undefined;
  readonly signal: AbortSignal;
}
