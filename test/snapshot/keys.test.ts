import { X509Certificate } from 'node:crypto';
import { describe, expect, it, onTestFinished } from 'vitest';
import { connect } from '../../src/kube/client/connect.js';
import { renewCertificates } from '../../src/release/certificates.js';
import { filesOf, Release, type SecretPart } from '../../src/release/release.js';
import type { SnapshotContext } from '../../src/release/snapshot/context.js';
import { restoreKeys } from '../../src/release/snapshot/keys.js';
import { uniqueName, useClusters } from '../support/world.js';

const world = useClusters({ host: {} });

const SETTINGS = {
  lifetimeMs: 30 * 24 * 3_600_000,
  clusterDomain: 'cluster.local',
  names: ['a.example.com', 'b.example.com'],
  url: 'https://api.example.com',
};
const ARGS = [
  '--retry',
  '--lifetime-days=30',
  '--cluster-domain=cluster.local',
  '--url=https://api.example.com/',
  '--name=a.example.com',
  '--name=b.example.com',
];

async function newRelease(stored: { serviceCidr: string; etcdLayout: '1-member' | '3-members' }) {
  const namespace = uniqueName('keys');
  await world.host.createNamespace(namespace);
  const labels = { app: 'a' };
  const containers = [{ name: 'certificates', image: 'vcsync', args: ['certificates', 'a', ...ARGS] }];
  await world.host.create({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { namespace, name: 'a-certificates' },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } },
  });
  const metadata = { namespace, name: 'a-api' };
  await world.host.create({ apiVersion: 'v1', kind: 'Service', metadata, spec: { ports: [{ port: 443 }] } });
  const kubeconfig = await world.host.plane.kubeconfigFor(namespace, { groups: ['system:masters'] });
  const host = await connect({ label: 'the host', kubeconfig, env: {}, prefer: 'kubeconfig' });
  onTestFinished(() => host.close());
  const release = new Release(host, namespace, 'a');
  await renewCertificates(release, { ...SETTINGS, ...stored }, Date.now());
  return {
    release,
    restore: async (authority: Record<string, string>) => restoreKeys({ release } as SnapshotContext, authority),
    files: async (part: SecretPart) => filesOf(await release.secret(part)),
    writeCount: async () => (await world.host.writes(namespace)).length,
  };
}

describe("restoring a snapshot's keys", () => {
  it("reissues every certificate, keeps the release's own settings, and sends no write the second time", async () => {
    const authority = await (
      await newRelease({ serviceCidr: '10.1.0.0/16', etcdLayout: '1-member' })
    ).files('authority');
    const target = await newRelease({ serviceCidr: '10.2.0.0/16', etcdLayout: '3-members' });
    await target.restore(authority);

    expect(await target.files('authority')).toEqual({
      ...authority,
      'service-cidr': '10.2.0.0/16',
      'etcd-layout': '3-members',
      'etcd-cluster-state': 'new',
    });
    for (const [part, name, ca] of [
      ['control-plane', 'etcd-member', 'etcd-ca'],
      ['syncer', 'gateway', 'gateway-ca'],
      ['kubeconfig', 'admin', 'ca'],
    ] as const) {
      const certificate = new X509Certificate((await target.files(part))[`${name}.crt`]!);
      expect(certificate.verify(new X509Certificate(authority[`${ca}.crt`]!).publicKey), name).toBe(true);
    }
    const count = await target.writeCount();
    await target.restore(authority);
    await renewCertificates(target.release, SETTINGS, Date.now());
    expect(await target.writeCount()).toBe(count);
  });

  it('finishes after a crash between the Secrets, and refuses damaged keys before any write', async () => {
    const authority = await (
      await newRelease({ serviceCidr: '10.1.0.0/16', etcdLayout: '1-member' })
    ).files('authority');
    const target = await newRelease({ serviceCidr: '10.1.0.0/16', etcdLayout: '1-member' });
    const count = await target.writeCount();
    await expect(target.restore({ ...authority, 'etcd-ca.key': authority['ca.key']! })).rejects.toThrow(
      "the snapshot's copy of etcd-ca is missing or damaged",
    );
    expect(await target.writeCount()).toBe(count);

    await world.host.patch(await target.release.secret('authority'), { stringData: authority });
    await target.restore(authority);
    expect((await target.files('control-plane'))['service-accounts.key']).toBe(authority['service-accounts.key']);
  });
});
