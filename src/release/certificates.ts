import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { backoffMs } from '../queue/backoff.js';
import { SECRETS } from '../converge/record/store.js';
import { listAt } from '../json/value.js';
import { pause } from '../kube/abort.js';
import { explainError } from '../kube/errors.js';
import type { KubeObject } from '../kube/object.js';
import { SERVICES } from '../mirror/resources.js';
import { authorityFiles, derivedFiles, oldClientPin, SERVICE_CIDR, type ControlPlaneIdentity } from './credentials.js';
import type { EtcdLayout } from './etcd/layout.js';
import { filesOf, RELEASE_LABEL, type SecretFiles, type Release, type SecretPart } from './release.js';
import { findServiceRange } from './service-range.js';

export interface CertificateSettings {
  readonly lifetimeMs: number;
  readonly clusterDomain: string;
  /** Extra DNS names and IP addresses for the API server's certificate. */
  readonly names: readonly string[];
  readonly url?: string | undefined;
  /** If omitted, the stored range is kept. On the first run, the host's range is detected. */
  readonly serviceCidr?: string | undefined;
  /** The first run stores it, with `1-member` as the default. Later runs keep the stored layout. */
  readonly etcdLayout?: EtcdLayout | undefined;
  /** Set to record that etcd's three members have formed their cluster. */
  readonly hasEtcdStarted?: boolean;
}

export const DERIVED_PARTS = ['control-plane', 'syncer', 'kubeconfig'] as const;
const CHECK_EVERY_MS = 60_000;
const RETRY = { baseMs: 500, capMs: 30_000 };

async function identityOf(
  release: Release,
  settings: CertificateSettings,
  authorityData: SecretFiles,
): Promise<ControlPlaneIdentity> {
  const service = await release.host.get(SERVICES, release.nameOf('api'));
  const addresses = listAt(service, 'spec', 'clusterIPs').filter((address) => typeof address === 'string');
  if (addresses[0] === undefined)
    throw new Error(
      `the host has no Service ${release.nameOf('api').name} yet; if it does not appear, check the release's name and namespace`,
    );
  const inTenant = ['', '.default', '.default.svc', `.default.svc.${settings.clusterDomain}`];
  const hosts = [
    'localhost',
    '127.0.0.1',
    release.dnsNameOf('api'),
    ...addresses,
    ...settings.names,
    ...inTenant.map((suffix) => `kubernetes${suffix}`),
    ...(settings.url ? [new URL(settings.url).hostname.replace(/^\[|\]$/g, '')] : []),
  ];
  return {
    name: release.name,
    namespace: release.namespace,
    etcdLayout: settings.etcdLayout ?? '1-member',
    hasEtcdStarted: settings.hasEtcdStarted,
    apiHosts: [...new Set(hosts)].sort(),
    url: settings.url ?? release.internalUrl,
    gatewayHost: release.dnsNameOf('gateway'),
    serviceCidr: settings.serviceCidr ?? authorityData[SERVICE_CIDR] ?? (await findServiceRange(release, addresses[0])),
  };
}

/**
 * Writes a Secret if its data differs, and returns whether it did. The write fails if another process wrote first, so
 * two different CAs can never be in use.
 */
async function writeSecret(
  release: Release,
  part: SecretPart,
  live: KubeObject | undefined,
  files: SecretFiles,
): Promise<boolean> {
  if (live && isDeepStrictEqual(filesOf(live), files)) return false;
  const data = Object.fromEntries(
    Object.entries(files).map(([key, text]) => [key, Buffer.from(text).toString('base64')]),
  );
  const metadata = { ...release.nameOf(part), labels: { [RELEASE_LABEL]: release.name } };
  if (live) await release.host.update(SECRETS, { ...live, data });
  else await release.host.create(SECRETS, { apiVersion: 'v1', kind: 'Secret', metadata, data });
  return true;
}

/** Creates missing certificates and renews those that are due. Returns the names of the Secrets that it wrote. */
export async function renewCertificates(
  release: Release,
  settings: CertificateSettings,
  nowMs: number,
): Promise<string[]> {
  const written: SecretPart[] = [];
  const stored = await release.secret('authority');
  const identity = await identityOf(release, settings, filesOf(stored));
  const authorityData = await authorityFiles(identity, filesOf(stored), nowMs);
  if (await writeSecret(release, 'authority', stored, authorityData)) written.push('authority');
  const secrets = new Map<SecretPart, KubeObject | undefined>();
  for (const part of DERIVED_PARTS) secrets.set(part, await release.secret(part));
  const existing = { controlPlane: filesOf(secrets.get('control-plane')), syncer: filesOf(secrets.get('syncer')) };
  const hosts = { api: release.dnsNameOf('api'), gateway: identity.gatewayHost };
  const current = { ...identity, oldClientPin: oldClientPin(hosts, existing) };
  for (const part of DERIVED_PARTS) {
    const live = secrets.get(part);
    const validity = { nowMs, lifetimeMs: settings.lifetimeMs };
    const files = await derivedFiles(part, { identity: current, authorityData, existing: filesOf(live) }, validity);
    if (await writeSecret(release, part, live, files)) written.push(part);
  }
  return written.map((part) => release.nameOf(part).name);
}

interface RenewalContext {
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** Calls `renewCertificates` until it succeeds or the signal aborts, and logs each error. */
export async function renewCertificatesWithRetries(
  release: Release,
  settings: CertificateSettings,
  { log, signal }: RenewalContext,
): Promise<void> {
  const isStopped = (): boolean => signal.aborted;
  for (let failures = 1; !isStopped(); failures++) {
    try {
      const secrets = await renewCertificates(release, settings, Date.now());
      if (secrets.length > 0) log.info({ secrets }, 'certificates written');
      return;
    } catch (error) {
      if (!isStopped()) log.error(explainError(error));
    }
    await pause(backoffMs(failures, RETRY), signal).catch(() => undefined);
  }
}

/** Renews the certificates periodically until the signal aborts. */
export async function keepCertificatesRenewed(
  release: Release,
  settings: CertificateSettings,
  context: RenewalContext,
): Promise<void> {
  while (!context.signal.aborted) {
    await renewCertificatesWithRetries(release, settings, context);
    await pause(CHECK_EVERY_MS, context.signal).catch(() => undefined);
  }
}
