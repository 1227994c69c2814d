// The first release's `vcsync certificates` made the four Secrets of the chart's release `team-a`.
import { X509Certificate } from 'node:crypto';
import { beforeAll, expect, it } from 'vitest';
import { vcsync } from '../support/program.js';
import { useClusters } from '../support/world.js';
import { fixture, followWrites, restore, setDateAfter } from './format-1.js';

const world = useClusters({ host: {} });
const writes = followWrites(() => ({ host: world.host }));
const DAY_MS = 24 * 3_600_000;
const stored = (part: string) => fixture('chart/host')[`/secrets/chart/team-a-${part}`];
const certificateIn = ({ data }: any, file: string) => new X509Certificate(atob(data[file]));

let kubeconfig: string;

beforeAll(async () => {
  kubeconfig = await restore(world.host, 'chart/host');
});

const certificates = async () =>
  vcsync(['certificates', 'team-a', '-n', 'chart', '--kubeconfig', kubeconfig, '--url=https://team-a.example.test']);

it("keeps every certificate and key but the gateway's and the front proxy's, which now name their release", async () => {
  setDateAfter(stored('authority'), DAY_MS);
  await certificates();
  expect(await writes()).toEqual(['host: update secrets team-a-control-plane', 'host: update secrets team-a-syncer']);
  const issued = { syncer: ['gateway'], 'control-plane': ['front-proxy-client', 'scheduler'] };
  for (const [part, stems] of Object.entries(issued)) {
    const anew = stems.flatMap((stem) => [`${stem}.crt`, `${stem}.key`]).map((file) => [file, expect.any(String)]);
    expect((await world.host.read(stored(part))).data).toEqual({ ...stored(part).data, ...Object.fromEntries(anew) });
  }
  expect((await certificates()).stdout).toBe('Nothing is due.\n');
});

it('renews the certificates that are due under the stored authorities, with the same files and names', async () => {
  setDateAfter(stored('authority'), 300 * DAY_MS);
  await certificates();
  const parts = ['control-plane', 'syncer', 'kubeconfig'];
  expect(await writes()).toEqual(parts.map((part) => `host: update secrets team-a-${part}`));

  const authorities = ['ca', 'etcd-ca', 'front-proxy-ca', 'gateway-ca'].map((stem) =>
    certificateIn(stored('authority'), `${stem}.crt`),
  );
  const summary = (secret: any) =>
    Object.keys(secret.data).map((file) => {
      if (!file.endsWith('.crt')) return { file };
      const certificate = certificateIn(secret, file);
      const { subject, subjectAltName, keyUsage } = certificate;
      const signer = authorities.findIndex(({ publicKey }) => certificate.verify(publicKey));
      return { file, commonName: /CN=.*/.exec(subject)?.[0], subjectAltName, keyUsage, signer };
    });
  // Since the first release, the scheduler has got a certificate, and the gateway's has got the metrics Service's name.
  const withMetricsName = (one: ReturnType<typeof summary>[number]) =>
    one.file === 'gateway.crt'
      ? { ...one, subjectAltName: `${one.subjectAltName}, DNS:vcsync-metrics.kube-system.svc` }
      : one;
  for (const old of parts.map(stored)) {
    const renewed = summary(await world.host.read(old)).filter(({ file }) => !file.startsWith('scheduler.'));
    expect(renewed).toEqual(summary(old).map(withMetricsName));
  }
});
