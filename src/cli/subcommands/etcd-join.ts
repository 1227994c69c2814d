import { lookup } from 'node:dns/promises';
import { readFile } from 'node:fs/promises';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { pause } from '../../kube/abort.js';
import { dialTcp, EtcdClient } from '../../release/etcd/client.js';
import { prepareMember, type JoiningMember } from '../../release/etcd/join.js';
import { CLIENT_PORT, etcdPodNames, PEER_PORT } from '../../release/etcd/layout.js';
import { EXIT } from '../../runtime/exit-status.js';
import { badFlag } from '../../yaml/input-error.js';
import type { Io } from '../io.js';

const DATA_DIRECTORY = '/data';
const PKI_DIRECTORY = '/pki';
const RETRY_MS = 500;
/** Cluster DNS usually caches an answer for at most 30 seconds. */
const DNS_TIMEOUT_MS = 35_000;

/**
 * Waits until cluster DNS has this Pod's new address. Otherwise a rolling update could go on while two new Pods reach
 * only the third, and stop that one.
 */
async function waitForOwnAddress(host: string, io: Io): Promise<void> {
  const own = Object.values(networkInterfaces()).flatMap((entries = []) => entries.map(({ address }) => address));
  const endMs = performance.now() + DNS_TIMEOUT_MS;
  while (performance.now() < endMs) {
    const found = await lookup(host, { all: true }).catch(() => []);
    if (found.some(({ address }) => own.includes(address))) return;
    await pause(RETRY_MS, io.signal);
  }
  io.stdout.write(`${host} does not resolve to this Pod yet; if it stays unready, check the host's cluster DNS.\n`);
}

async function joiningMember(pod: string, pods: string[], domain: string, signal: AbortSignal): Promise<JoiningMember> {
  const files: Record<string, string> = {};
  for (const file of ['etcd-ca.crt', 'etcd-client.crt', 'etcd-client.key'])
    files[file] = await readFile(join(PKI_DIRECTORY, file), 'utf8');
  const clientOf = (name: string): EtcdClient => {
    const host = `${name}.${domain}`;
    return new EtcdClient({ name, host, dial: () => dialTcp(host, CLIENT_PORT) }, files, signal);
  };
  const [first = ''] = pods;
  const reachFirstMember = async (): Promise<void> => void (await dialTcp(`${first}.${domain}`, PEER_PORT)).destroy();
  return {
    peerUrl: `https://${pod}.${domain}:${PEER_PORT}`,
    dataDirectory: DATA_DIRECTORY,
    pkiDirectory: PKI_DIRECTORY,
    others: pods.filter((name) => name !== pod).map(clientOf),
    reachFirstMember: pod === first ? undefined : reachFirstMember,
  };
}

/** The chart runs this as an init container of each of three control-plane Pods. */
export async function etcdJoinCommand({ domain }: { domain: string }, [pod = '']: string[], io: Io): Promise<number> {
  const pods = etcdPodNames(pod.replace(/-control-plane-\d+$/, ''), '3-members');
  if (!pods.includes(pod))
    throw badFlag(JSON.stringify(pod), 'is not one of the three control-plane Pods; scale the StatefulSet back to 3');
  await waitForOwnAddress(`${pod}.${domain}`, io);
  for (let lastReason = ''; ;) {
    const { is, reason } = await prepareMember(await joiningMember(pod, pods, domain, io.signal));
    if (is === 'refused') throw new Error(reason);
    if (reason !== lastReason) io.stdout.write(`${is === 'ready' ? 'Starting etcd' : 'Waiting'}: ${reason}.\n`);
    if (is === 'ready') return EXIT.done;
    lastReason = reason;
    await pause(RETRY_MS, io.signal);
  }
}
