// Turns `-c FILE` or `RELEASE -n NAMESPACE` into what a command needs to load a config and reach its clusters.
import packageJson from '../../package.json' with { type: 'json' };
import { ClusterClient } from '../converge/cluster-client.js';
import type { Cluster } from '../kube/client/cluster.js';
import { explainError } from '../kube/errors.js';
import type { ClusterConnection } from '../mirror/cache/cluster-connection.js';
import { ReleaseAccessError } from '../release/inspect/access-error.js';
import { readConfigSecret, type ConfigSecret } from '../release/inspect/config-secret.js';
import { unknownReleaseError } from '../release/inspect/find.js';
import { connectAsSyncer } from '../release/inspect/host-as-syncer.js';
import { readRecords, type TenantRecord } from '../release/inspect/records.js';
import { syncerConfigOf, type SyncerConfig } from '../release/inspect/syncer-config.js';
import { connectToControlPlane, connectToExistingCluster } from '../release/inspect/tenant-api.js';
import { hostLoadingOptions, openRelease, type Release, type ReleaseFlags } from '../release/release.js';
import { summarizeRelease, type ReleaseSummary } from '../release/summary.js';
import type { SetupOptions } from '../runtime/setup/setup.js';
import { badFlag, InputError } from '../yaml/input-error.js';

export interface TargetFlags extends ReleaseFlags {
  readonly config?: string;
  readonly tenant?: string;
}

export interface ReleaseTarget extends Pick<SyncerConfig, 'skippedBundles'> {
  /** The host with the caller's own RBAC permissions. The connection in `options` impersonates the syncer. */
  readonly hostAsCaller: () => Promise<ClusterConnection>;
  readonly tenant: string;
  readonly summary: ReleaseSummary;
  /** What the user should know beside any result, such as that the syncer is down. */
  readonly warnings: readonly string[];
  /** Connects to both clusters. Returns the cause if one is down, or if the caller lacks an RBAC permission for it. */
  readonly findOutage: () => Promise<string | undefined>;
  /** If a record cannot be read, it gives no records and one error, so that the command can still print the rest. */
  readonly readRecords: () => Promise<{ records?: TenantRecord[]; errors: string[] }>;
}

/** `origin` and `options` are the arguments of `setUp` and `checkConfig`. */
export interface Target {
  readonly origin: string;
  readonly options: SetupOptions;
  /** Undefined for a config file. */
  readonly release?: ReleaseTarget;
}

const WATCH_TIMEOUT_MS = 60_000;

/** Opens the connection when it is first needed, and only once. */
function lazyConnection(open: () => Promise<Cluster>): () => Promise<ClusterConnection> {
  let connection: Promise<ClusterConnection> | undefined;
  return async () =>
    (connection ??= open().then((cluster) => ({
      client: new ClusterClient(cluster),
      watchTimeoutMs: WATCH_TIMEOUT_MS,
    })));
}

function versionWarning({ name, chartVersion = packageJson.version }: ReleaseSummary): string | undefined {
  if (chartVersion === packageJson.version) return undefined;
  return `${name} runs vcsync ${chartVersion}, but this command is version ${packageJson.version}, so their results may differ; use the same version`;
}

function warningsOf(summary: ReleaseSummary): string[] {
  const { name, sleeping, syncer, controlPlane, errors } = summary;
  const components = Object.entries({ syncer, 'control plane': controlPlane }).flatMap(([title, status]) => {
    if (status?.reason === undefined) return [];
    const state = status.ready ? `has ${status.readyReplicas} of ${status.replicas} replicas ready` : 'is not ready';
    return `the ${title} of ${name} ${state}: ${status.reason}`;
  });
  return [
    ...(sleeping ? [`${name} sleeps, so its syncer does not run`] : components),
    ...errors.map((error) => `the state of ${name} is not fully known: ${error}`),
    ...[versionWarning(summary)].filter((warning) => warning !== undefined),
  ];
}

function sleepingError({ name, namespace, sleepCause }: ReleaseSummary): ReleaseAccessError {
  const remedy =
    sleepCause === 'values'
      ? 'set sleep to false in its values, or in the spec of its Tenant'
      : `wake it with: vcsync wake ${name} -n ${namespace}`;
  return new ReleaseAccessError(`${name} sleeps; ${remedy}`);
}

/** A config that is valid for the release's version may not be valid for this one. */
function validatedConfig(release: Release, secret: ConfigSecret, summary: ReleaseSummary): SyncerConfig {
  try {
    return syncerConfigOf(release, secret);
  } catch (error) {
    const message = versionWarning(summary);
    if (!(error instanceof InputError) || message === undefined) throw error;
    throw new InputError([...error.problems, { position: { file: secret.origin }, message }]);
  }
}

async function openReleaseTarget(name: string, flags: TargetFlags, options: SetupOptions): Promise<Target> {
  const release = await openRelease(name, flags, options);
  const secret = await readConfigSecret(release);
  if (!secret) throw await unknownReleaseError(release);
  const summary = await summarizeRelease(release);
  const { loaded, skippedBundles } = validatedConfig(release, secret, summary);

  const tenant = secret.tenant.name;
  if (options.tenant !== undefined && options.tenant !== tenant)
    throw badFlag('--tenant', `the only tenant of the release ${name} is ${tenant}; leave out --tenant`);
  const loadingOptions = hostLoadingOptions(flags, options.env);
  const host = lazyConnection(async () => connectAsSyncer(release, loadingOptions));
  const virtual = lazyConnection(async () => {
    if (summary.sleeping) throw sleepingError(summary);
    return secret.tenant.apiService === release.nameOf('api').name
      ? connectToControlPlane(release, loadingOptions)
      : connectToExistingCluster(release, secret.tenant.context, options.env);
  });
  const findOutage = async (): Promise<string | undefined> => {
    const results = await Promise.allSettled([virtual(), host()]);
    options.signal.throwIfAborted();
    const causes = results.flatMap((result) => (result.status === 'rejected' ? explainError(result.reason) : []));
    return causes.length > 0 ? causes.join('. Also, ') : undefined;
  };
  return {
    origin: secret.origin,
    options: { ...options, provided: { loaded, host, virtual } },
    release: {
      hostAsCaller: lazyConnection(async () => Promise.resolve(release.host)),
      tenant,
      summary,
      skippedBundles,
      warnings: warningsOf(summary),
      findOutage,
      readRecords: async () => {
        try {
          return { records: await readRecords(release, secret.tenant), errors: [] };
        } catch (error) {
          options.signal.throwIfAborted();
          return { errors: [`what the syncer has recorded cannot be read: ${explainError(error)}`] };
        }
      },
    },
  };
}

/** Throws an `InputError` unless exactly one of `-c` and a release is given. */
export async function openTarget(
  flags: TargetFlags,
  releaseName: string | undefined,
  options: SetupOptions,
): Promise<Target> {
  const { config, namespace, kubeconfig, context } = flags;
  if (config === undefined) {
    if (releaseName !== undefined) return openReleaseTarget(releaseName, flags, options);
    throw badFlag('--config', 'give either -c FILE, or RELEASE -n NAMESPACE; vcsync list -A shows the releases');
  }
  if (releaseName !== undefined)
    throw badFlag('--config', `cannot be used with the release ${releaseName}; give either -c FILE, or RELEASE`);
  for (const [flag, value] of Object.entries({ namespace, kubeconfig, context }))
    if (value !== undefined)
      throw badFlag(`--${flag}`, 'is only for a RELEASE; with -c, the config names the clusters');
  return { origin: config, options };
}

/** The options for a command that compares nothing, and so does not need to impersonate a release's syncer. */
export function optionsAsCaller({ options, release }: Target): SetupOptions {
  const { provided } = options;
  return release && provided ? { ...options, provided: { ...provided, host: release.hostAsCaller } } : options;
}

/** Returns the tenant of a command that acts on exactly one. A release has only one. */
export function requiredTenant({ release, options }: Target): string {
  const tenant = options.tenant ?? release?.tenant;
  if (tenant === undefined) throw badFlag('--tenant', 'is required with -c; name one of the tenants of the config');
  return tenant;
}

/** The warnings of a command that compares the clusters. They include the bundles that it leaves out. */
export function comparisonWarnings({ warnings, skippedBundles }: ReleaseTarget): string[] {
  const skipped = [...skippedBundles].map(([name, reason]) => `bundle ${name} was not compared: ${reason}`);
  return [...warnings, ...skipped];
}

/** Says when the syncer of a release acts on a request that was stored in its record. */
export function whenSyncerActs({ summary: { ready, sleeping, syncer } }: ReleaseTarget): string {
  if (ready) return 'The syncer acts on it now.';
  if (syncer?.ready) return "It takes effect once the tenant's API server runs.";
  return `It takes effect once the syncer runs${sleeping ? ', after the release wakes' : ''}.`;
}
