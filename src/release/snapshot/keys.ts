// Gives a release the certificate authorities and the ServiceAccount signing key of a snapshot.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { parseArgs } from 'node:util';
import { patchBetween } from '../../compare/patch.js';
import { executeOrThrow } from '../../converge/executor.js';
import { SECRETS } from '../../converge/record/store.js';
import { listAt, objectAt, textAt } from '../../json/value.js';
import { renewCertificates, type CertificateSettings } from '../certificates.js';
import { AUTHORITIES, DAY_MS, SIGNING_KEY } from '../credentials.js';
import { filesOf, type Release, type SecretFiles } from '../release.js';
import { DEPLOYMENTS } from '../workload-resources.js';
import type { SnapshotContext } from './context.js';

/** Reads the settings from the flags of the Deployment that renews the certificates, so that it finds nothing due. */
async function installedSettings({ host, namespace, name }: Release): Promise<CertificateSettings> {
  const deployment = await host.get(DEPLOYMENTS, { namespace, name: `${name}-certificates` });
  const container = listAt(deployment, 'spec', 'template', 'spec', 'containers').find(
    (one) => textAt(one, 'name') === 'certificates',
  );
  const args = listAt(container, 'args').filter((word) => typeof word === 'string');
  const { tokens } = parseArgs({ args, strict: false, tokens: true });
  const valuesOf = (flag: string): string[] =>
    tokens.flatMap((token) => (token.kind === 'option' && token.name === flag ? (token.value ?? []) : []));
  const [[days], [clusterDomain]] = [valuesOf('lifetime-days'), valuesOf('cluster-domain')];
  if (days === undefined || clusterDomain === undefined)
    throw new Error(`the Deployment ${name}-certificates is missing or was edited; upgrade the release to repair it`);
  return {
    lifetimeMs: Number(days) * DAY_MS,
    clusterDomain,
    names: valuesOf('name'),
    url: valuesOf('url')[0]?.replace(/\/+$/, ''),
    serviceCidr: valuesOf('service-cidr')[0],
  };
}

/** Throws unless a snapshot's `authority` has every key, and each CA's certificate belongs to its key. */
export function checkKeys(authority: SecretFiles): void {
  const fileOf = (file: string): string => authority[file] ?? '';
  const isUsable = (keyFile: string, certificateFile?: string): boolean => {
    try {
      const key = createPrivateKey(fileOf(keyFile));
      return certificateFile === undefined || new X509Certificate(fileOf(certificateFile)).checkPrivateKey(key);
    } catch {
      return false;
    }
  };
  const damaged = isUsable(SIGNING_KEY) ? AUTHORITIES.find((ca) => !isUsable(`${ca}.key`, `${ca}.crt`)) : SIGNING_KEY;
  if (damaged !== undefined)
    throw new Error(`the snapshot's copy of ${damaged} is missing or damaged; restore another snapshot`);
}

/** Returns the data to replace. A CA that has the same key keeps its certificate, which may have been renewed since. */
function differingData(live: SecretFiles, authority: SecretFiles): SecretFiles {
  const groups = [[SIGNING_KEY], ...AUTHORITIES.map((ca) => [`${ca}.key`, `${ca}.crt`])];
  const files = groups.filter(([key = '']) => live[key] !== authority[key]).flat();
  return Object.fromEntries(files.map((file) => [file, Buffer.from(authority[file] ?? '').toString('base64')]));
}

/**
 * Call it while all of the release's workloads are scaled to 0. `authority` has the files of the snapshot's Secret. The
 * release keeps its own Service CIDR and etcd layout. When this returns, the other Secrets match the keys.
 */
export async function restoreKeys({ release }: SnapshotContext, authority: SecretFiles): Promise<void> {
  checkKeys(authority);
  const settings = await installedSettings(release);
  const live = await release.secret('authority');
  if (!live)
    throw new Error(
      `the Secret ${release.nameOf('authority').name} is missing; wake the release so that it is created, and run the restore again`,
    );
  const data = differingData(filesOf(live), authority);
  if (Object.keys(data).length > 0) {
    const next = { ...live, data: { ...objectAt(live, 'data'), ...data } };
    const operation = { do: 'patch', name: live.metadata, patch: patchBetween(live, next) } as const;
    await executeOrThrow({ cluster: release.host, resource: SECRETS, operation });
  }
  // This also runs if the keys were the same, since an earlier run may have crashed here.
  await renewCertificates(release, settings, Date.now());
}
