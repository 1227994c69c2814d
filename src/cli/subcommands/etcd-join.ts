import { readFile } from 'node:fs/promises';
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
const RETRY_MS = 1000;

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
  for (let lastReason = ''; ; await pause(RETRY_MS, io.signal)) {
    const { is, reason } = await prepareMember(await joiningMember(pod, pods, domain, io.signal));
    if (is === 'refused') throw new Error(reason);
    if (reason !== lastReason) io.stdout.write(`${is === 'ready' ? 'Starting etcd' : 'Waiting'}: ${reason}.\n`);
    if (is === 'ready') return EXIT.done;
    lastReason = reason;
  }
}
