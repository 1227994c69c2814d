// Reaches the etcd that holds a tenant's data. The user's machine may have no route to it, so each connection goes
// through the host's API server. TLS ends in this process.
import { duplexPair, type Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { SECRETS } from '../../../converge/record/store.js';
import { listAt, textAt } from '../../../json/value.js';
import { explainError } from '../../../kube/errors.js';
import type { KubeObject } from '../../../kube/object.js';
import { EtcdClient } from '../../etcd/client.js';
import { filesOf, type SecretFiles } from '../../release.js';
import type { SnapshotContext } from '../context.js';
import { streamFromPod } from '../jobs/exec.js';
import { startJob } from '../jobs/run.js';
import { relayJob, SHELL_CONTAINER } from './job-specs.js';
import { KeyRange } from './key-range.js';
import { clientOfPod, hasExternalEtcd, memberNames } from './members.js';
import { containerOf, flagValues, keyPrefixOf, podSpecOf } from './stateful-set.js';

const RELAY_SCRIPT = `
const socket = require('node:net').connect({ host: process.argv[1], port: process.argv[2], noDelay: true });
socket.on('error', (error) => { console.error(error.message || error.code); process.exit(1); });
socket.on('close', () => process.stdin.destroy());
process.stdin.on('end', () => process.exit()).pipe(socket).pipe(process.stdout);
`;

export interface EtcdConnection {
  /** The tenant's keys. */
  readonly range: KeyRange;
  close(): Promise<void>;
}

function dialThroughPod(ctx: SnapshotContext, pod: KubeObject, host: string, port: string): Duplex {
  const [near, far] = duplexPair();
  const command = ['node', '--eval', RELAY_SCRIPT, '--', host, port];
  async function* received(): AsyncGenerator<Uint8Array> {
    const { exitCode, stderr } = yield* streamFromPod(ctx, pod, { container: SHELL_CONTAINER, command, stdin: far });
    if (exitCode !== 0) near.destroy(new Error(stderr.trim()));
  }
  near.on('close', () => far.destroy());
  pipeline(received, far).catch((error: unknown) => near.destroy(error as Error));
  return near;
}

/** Returns the API server's client certificate, under the file names that `EtcdClient` reads. */
async function externalCredentials({ release, controlPlane }: SnapshotContext): Promise<SecretFiles> {
  const volume = listAt(podSpecOf(controlPlane), 'volumes').find((one) => textAt(one, 'name') === 'external-etcd');
  const name = textAt(volume, 'secret', 'secretName') ?? '';
  const secret = await release.host.get(SECRETS, { namespace: release.namespace, name });
  const { 'ca.crt': ca, 'tls.crt': cert, 'tls.key': key } = filesOf(secret);
  if (ca && cert && key) return { 'etcd-ca.crt': ca, 'etcd-client.crt': cert, 'etcd-client.key': key };
  throw new Error(`the Secret ${name} must have etcd's ca.crt, tls.crt and tls.key; create it as for the install`);
}

async function firstWithQuorum(clients: readonly EtcdClient[], remedy: string): Promise<EtcdClient> {
  const failures: string[] = [];
  for (const client of clients) {
    try {
      await client.confirmQuorum();
      return client;
    } catch (error) {
      client.signal.throwIfAborted();
      failures.push(explainError(error));
    }
  }
  throw new Error(`cannot reach the tenant's etcd (${failures.join(', and ')}); ${remedy}`);
}

async function connectToExternalEtcd(ctx: SnapshotContext): Promise<EtcdConnection> {
  const files = await externalCredentials(ctx);
  const servers = flagValues(containerOf(ctx.controlPlane, 'kube-apiserver'), '--etcd-servers');
  const urls = servers.flatMap((list) => list.split(',')).map((text) => new URL(text));
  const relay = await startJob(ctx, relayJob(ctx));
  try {
    const clients = urls.map((url) => {
      const host = url.hostname.replace(/^\[|\]$/g, '');
      const dial = (): Promise<Duplex> => Promise.resolve(dialThroughPod(ctx, relay.pod, host, url.port || '443'));
      return new EtcdClient({ name: url.host, host, dial }, files, ctx.release.host.closed);
    });
    const client = await firstWithQuorum(clients, 'check that it runs, and that its gRPC gateway is enabled');
    return { range: new KeyRange(client, keyPrefixOf(ctx.controlPlane)), close: async () => relay.stop() };
  } catch (error) {
    await relay.stop().catch(() => undefined);
    throw error;
  }
}

/** The chart's own etcd must be running. The caller closes the connection. */
export async function connectToEtcd(ctx: SnapshotContext): Promise<EtcdConnection> {
  if (hasExternalEtcd(ctx)) return connectToExternalEtcd(ctx);
  const clients = await Promise.all(memberNames(ctx).map(async (member) => clientOfPod(ctx, member)));
  const client = await firstWithQuorum(clients, `see: kubectl -n ${ctx.release.namespace} get pods`);
  return { range: new KeyRange(client, keyPrefixOf(ctx.controlPlane)), close: () => Promise.resolve() };
}

export async function withEtcd(ctx: SnapshotContext, use: (range: KeyRange) => Promise<void>): Promise<void> {
  const connection = await connectToEtcd(ctx);
  try {
    await use(connection.range);
  } finally {
    await connection.close();
  }
}
