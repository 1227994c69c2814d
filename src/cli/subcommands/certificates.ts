import { isIP } from 'node:net';
import { DAY_MS } from '../../release/credentials.js';
import { EXIT } from '../../runtime/exit-status.js';
import { createLogger } from '../../runtime/log.js';
import {
  keepCertificatesRenewed,
  renewCertificates,
  renewCertificatesWithRetries,
  type CertificateSettings,
} from '../../release/certificates.js';
import { isEtcdLayout } from '../../release/etcd/layout.js';
import { maintainEtcd, reportFailedMaintenance } from '../../release/etcd/maintenance.js';
import { hostLoadingOptions, openRelease, parseServerUrl, type ReleaseFlags } from '../../release/release.js';
import { badFlag } from '../../yaml/input-error.js';
import type { Io } from '../io.js';

export interface CertificatesOptions extends ReleaseFlags {
  readonly lifetimeDays: string;
  readonly clusterDomain: string;
  readonly name?: readonly string[];
  readonly url?: string;
  readonly serviceCidr?: string;
  readonly etcdLayout?: string;
  readonly defragment?: boolean;
  readonly keep?: boolean;
  readonly retry?: boolean;
}

/** A certificate must not outlive its CA, and the CA always has more than this many days left. */
const MAX_DAYS = 1200;

function settingsOf({
  lifetimeDays,
  clusterDomain,
  name = [],
  url,
  serviceCidr,
  etcdLayout,
}: CertificatesOptions): CertificateSettings {
  const days = Number(lifetimeDays);
  if (!(days > 0 && days <= MAX_DAYS)) throw badFlag('--lifetime-days', `must be more than 0 and at most ${MAX_DAYS}`);
  const isName = (text: string): boolean => /^(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*$/.test(text);
  if (!isName(clusterDomain)) throw badFlag('--cluster-domain', 'must be a DNS name in lower case');
  const odd = name.find((text) => !isIP(text) && !isName(text));
  if (odd !== undefined) throw badFlag('--name', `"${odd}" is neither an IP address nor a DNS name in lower case`);
  const isRange = (text: string): boolean => isIP(/^(.*)\/\d{1,3}$/.exec(text)?.[1] ?? '') !== 0;
  if (serviceCidr?.split(',').every(isRange) === false) throw badFlag('--service-cidr', 'must be like 10.96.0.0/12');
  if (etcdLayout !== undefined && !isEtcdLayout(etcdLayout))
    throw badFlag('--etcd-layout', 'must be 1-member, 3-members or external-DIGEST');
  return {
    etcdLayout,
    lifetimeMs: days * DAY_MS,
    clusterDomain,
    names: name,
    serviceCidr,
    url: url === undefined ? undefined : parseServerUrl('--url', url),
  };
}

export async function certificatesCommand(
  options: CertificatesOptions,
  [name = '']: string[],
  io: Io,
): Promise<number> {
  const settings = settingsOf(options);
  const release = await openRelease(name, options, io);
  const log = createLogger('info', (line) => io.stderr.write(line));
  if (options.keep || options.retry) {
    const renew = options.keep ? keepCertificatesRenewed : renewCertificatesWithRetries;
    await renew(release, settings, { log, signal: io.signal });
  } else {
    const written = await renewCertificates(release, settings, Date.now());
    io.stdout.write(written.length > 0 ? `Wrote ${written.join(', ')}.\n` : 'Nothing is due.\n');
  }
  if (io.signal.aborted) return EXIT.done;
  const loadingOptions = hostLoadingOptions(options, io.env);
  const context = { defragments: options.defragment === true, loadingOptions, log, signal: io.signal };
  await maintainEtcd(release, settings, context).catch(async (error: unknown) => {
    if (!options.retry) throw error;
    // The chart runs this again within a minute, and a fault in etcd must not hold up that renewal.
    if (!io.signal.aborted) await reportFailedMaintenance(release, error, log);
  });
  return EXIT.done;
}
