import { join } from 'node:path';
import { parseJson } from '../json/text.js';
import { type Json, listAt, textAt } from '../json/value.js';
import { SandboxError } from './errors.js';
import { createAuthority } from '../pki/in-memory-authority.js';
import { freePort, retryingPortRaces } from './ports.js';
import { type RunningProcess, untilReady } from './process.js';
import { answersOk, type TlsEndpoint, request } from './request.js';
import type { Workspace } from './workspace.js';

/** Stored values in base64, by their keys without a cluster's prefix. */
export type EtcdBackup = ReadonlyMap<string, string>;

export interface Etcd {
  readonly process: RunningProcess;
  /** The flags that an API server needs to connect to this etcd. */
  readonly clientFlags: readonly string[];
  /** Drops all history before the current revision. */
  compact(): Promise<void>;
  /** Deletes every key below `prefix/`, except those that the backup has. */
  erase(prefix: string, except?: EtcdBackup): Promise<void>;
  /** Reads every key below `prefix/`. */
  read(prefix: string): Promise<EtcdBackup>;
  /** Writes keys below `prefix/`, with as few revisions as etcd allows. */
  write(prefix: string, backup: EtcdBackup): Promise<void>;
}

const MAX_TRANSACTION_OPERATIONS = 128;
const MAX_READ_ATTEMPTS = 3;

// Tuning uses environment variables. etcd versions differ in these settings, and etcd exits on an unknown flag but
// ignores an unknown variable.
const TUNING = {
  GOGC: '400',
  ETCD_UNSAFE_NO_FSYNC: 'true',
  ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL: '5s',
  ETCD_UNSUPPORTED_ARCH: process.arch,
};

/** Starts etcd. It requires client certificates, because other users of the machine can also connect to loopback. */
export async function startEtcd(workspace: Workspace, program: string): Promise<Etcd> {
  const serving = await (await createAuthority('etcd')).issueServing();
  const ca = workspace.writeStateFile('etcd/ca.crt', serving.caPem);
  const cert = workspace.writeStateFile('etcd/etcd.crt', serving.certPem);
  const key = workspace.writeStateFile('etcd/etcd.key', serving.keyPem);

  return retryingPortRaces(async () => {
    const [port, peerPort] = [await freePort(), await freePort()];
    const endpoint = { ...serving, url: `https://127.0.0.1:${port}` };
    const peerUrl = `https://127.0.0.1:${peerPort}`;
    const running = workspace.spawn({
      title: 'etcd',
      program,
      env: TUNING,
      logFile: join(workspace.stateDirectory, 'etcd', 'etcd.log'),
      args: [
        `--data-dir=etcd/data-${port}`,
        `--listen-client-urls=${endpoint.url}`,
        `--advertise-client-urls=${endpoint.url}`,
        `--listen-peer-urls=${peerUrl}`,
        `--initial-advertise-peer-urls=${peerUrl}`,
        `--initial-cluster=default=${peerUrl}`,
        ...['--', '--peer-'].flatMap((side) => [
          `${side}client-cert-auth`,
          `${side}trusted-ca-file=${ca}`,
          `${side}cert-file=${cert}`,
          `${side}key-file=${key}`,
        ]),
        // Even a single member waits for an election before it serves, so keep the election short.
        '--heartbeat-interval=20',
        '--election-timeout=100',
      ],
    });
    await untilReady(running, () => answersOk(endpoint, '/health'), workspace.signal);
    return {
      process: running,
      clientFlags: [
        `--etcd-servers=${endpoint.url}`,
        `--etcd-cafile=${ca}`,
        `--etcd-certfile=${cert}`,
        `--etcd-keyfile=${key}`,
      ],
      compact: () => compact(endpoint),
      async erase(prefix, except) {
        const ranges = rangesAround(prefix, [...(except?.keys() ?? [])]);
        await transact(
          endpoint,
          ranges.map((range) => ({ request_delete_range: range })),
        );
      },
      async read(prefix) {
        const stored = listAt(await readRange(endpoint, keysBelow(prefix)), 'kvs');
        return new Map(
          stored.map((one) => [atob(textAt(one, 'key') ?? '').slice(prefix.length), textAt(one, 'value') ?? '']),
        );
      },
      async write(prefix, backup) {
        const puts = [...backup].map(([key, value]) => ({ request_put: { key: btoa(prefix + key), value } }));
        await transact(endpoint, puts);
      },
    };
  });
}

/** Returns the etcd range of all keys below `prefix/`. The range ends at '0', which is the character after '/'. */
const keysBelow = (prefix: string): Json => ({ key: btoa(`${prefix}/`), range_end: btoa(`${prefix}0`) });

/** The ranges that hold every key below `prefix/` but the given ones. A range includes its start and not its end. */
function rangesAround(prefix: string, keys: readonly string[]): Json[] {
  const sorted = keys.toSorted();
  const starts = ['/', ...sorted.map((key) => `${key}\0`)];
  return starts.map((start, index) => ({
    key: btoa(prefix + start),
    range_end: btoa(prefix + (sorted[index] ?? '0')),
  }));
}

async function transact(endpoint: TlsEndpoint, operations: readonly Json[]): Promise<void> {
  for (let start = 0; start < operations.length; start += MAX_TRANSACTION_OPERATIONS) {
    await call(endpoint, 'txn', { success: operations.slice(start, start + MAX_TRANSACTION_OPERATIONS) });
  }
}

async function compact(endpoint: TlsEndpoint): Promise<void> {
  const revision = textAt(await readRange(endpoint, { key: btoa('/') }), 'header', 'revision');
  await call(endpoint, 'compaction', { revision, physical: true }).catch((error: unknown) => {
    if (!String(error).includes('has been compacted')) throw error;
  });
}

/** On rare occasions, the JSON gateway of etcd 3.4 answers a read with `unexpected EOF`. The read is then repeated. */
async function readRange(endpoint: TlsEndpoint, range: Json): Promise<Json> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await call(endpoint, 'range', range);
    } catch (error) {
      if (attempt === MAX_READ_ATTEMPTS || !String(error).includes('unexpected EOF')) throw error;
    }
  }
}

async function call(endpoint: TlsEndpoint, operation: string, body: Json): Promise<Json> {
  const { status, text } = await request(endpoint, `/v3/kv/${operation}`, { body });
  if (status !== 200) throw new SandboxError(`etcd refused ${operation} with ${status}: ${text}`);
  return parseJson(text);
}
