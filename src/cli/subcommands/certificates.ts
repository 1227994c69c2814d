import { isIP } from 'node:net';
import { EXIT } from '../../runtime/exit-status.js';
import { createLogger } from '../../runtime/log.js';
import {
  keepCertificatesRenewed,
  renewCertificates,
  renewCertificatesWithRetries,
  type CertificateSettings,
} from '../../release/certificates.js';
import { openRelease, parseServerUrl, type ReleaseFlags } from '../../release/release.js';
import { badFlag } from '../../yaml/input-error.js';
import type { Io } from '../io.js';

export interface CertificatesOptions extends ReleaseFlags {
  readonly lifetimeDays: string;
  readonly clusterDomain: string;
  readonly name?: readonly string[];
  readonly url?: string;
  readonly serviceCidr?: string;
  readonly keep?: boolean;
  readonly retry?: boolean;
}

const DAY_MS = 24 * 3_600_000;
/** A certificate must not outlive its CA, and the CA always has more than this many days left. */
const MAX_DAYS = 1200;

function settingsOf({
  lifetimeDays,
  clusterDomain,
  name = [],
  url,
  serviceCidr,
}: CertificatesOptions): CertificateSettings {
  const days = Number(lifetimeDays);
  if (!(days > 0 && days <= MAX_DAYS)) throw badFlag('--lifetime-days', `must be more than 0 and at most ${MAX_DAYS}`);
  const isName = (text: string): boolean => /^(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*$/.test(text);
  if (!isName(clusterDomain)) throw badFlag('--cluster-domain', 'must be a DNS name in lower case');
  const odd = name.find((text) => !isIP(text) && !isName(text));
  if (odd !== undefined) throw badFlag('--name', `"${odd}" is neither an IP address nor a DNS name in lower case`);
  const isRange = (text: string): boolean => isIP(/^(.*)\/\d{1,3}$/.exec(text)?.[1] ?? '') !== 0;
  if (serviceCidr?.split(',').every(isRange) === false) throw badFlag('--service-cidr', 'must be like 10.96.0.0/12');
  return {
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
  if (options.keep || options.retry) {
    const log = createLogger('info', (line) => io.stderr.write(line));
    const renew = options.keep ? keepCertificatesRenewed : renewCertificatesWithRetries;
    await renew(release, settings, { log, signal: io.signal });
  } else {
    const written = await renewCertificates(release, settings, Date.now());
    io.stdout.write(written.length > 0 ? `Wrote ${written.join(', ')}.\n` : 'Nothing is due.\n');
  }
  return EXIT.done;
}
