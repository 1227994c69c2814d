// Prepares one member of three before its etcd starts. etcd by itself cannot tell a lost volume from a first start.
// Two empty members would form a new cluster. A single one would vote, although it has lost writes that it acknowledged.
import { existsSync } from 'node:fs';
import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { listAt, textAt } from '../../json/value.js';
import type { EtcdClient } from './client.js';
import { CLUSTER_STATE_KEY } from './layout.js';

/** This file beside etcd's folder holds the peer URL of the member that the volume belongs to. */
export const OWNER_FILE = 'etcd-member.v1';

export interface JoiningMember {
  readonly peerUrl: string;
  /** Where the volume is mounted. */
  readonly dataDirectory: string;
  /** Where the `control-plane` Secret is mounted. */
  readonly pkiDirectory: string;
  readonly others: readonly EtcdClient[];
  /** Resolves if the first member's etcd listens. Undefined for the first member itself. */
  readonly reachFirstMember: (() => Promise<void>) | undefined;
}

export type JoinOutcome = { readonly is: 'ready' | 'waiting' | 'refused'; readonly reason: string };

async function hasData(dataDirectory: string): Promise<boolean> {
  const log = join(dataDirectory, 'etcd', 'member', 'wal');
  return existsSync(log) && (await readdir(log)).some((file) => file.endsWith('.wal'));
}

async function checkOwner({ dataDirectory, peerUrl }: JoiningMember): Promise<JoinOutcome> {
  const file = join(dataDirectory, OWNER_FILE);
  const owner = existsSync(file) ? (await readFile(file, 'utf8')).trim() : 'an etcd with one member';
  if (owner === peerUrl) return { is: 'ready', reason: 'the volume has the data of this member' };
  const reason = `the volume has the data of ${owner}, and not of ${peerUrl}; install the tenant with the name, namespace and controlPlane.replicas that it had`;
  return { is: 'refused', reason };
}

/** Makes the cluster expect a member that has no data. Every step can be repeated. */
async function replaceMember(other: EtcdClient, peerUrl: string): Promise<void> {
  await other.confirmQuorum();
  const members = listAt(await other.call('cluster/member/list'), 'members');
  const old = members.find((member) => listAt(member, 'peerURLs').includes(peerUrl));
  // A member gets its client URLs when it first starts. Until then, it has no data to lose.
  if (old && listAt(old, 'clientURLs').length === 0) return;
  if (old) await other.call('cluster/member/remove', { ID: textAt(old, 'ID') ?? '' });
  await other.call('cluster/member/add', { peerURLs: [peerUrl] });
}

async function prepareEmptyMember(member: JoiningMember): Promise<JoinOutcome> {
  const state = await readFile(join(member.pkiDirectory, CLUSTER_STATE_KEY), 'utf8');
  if (state === 'new') {
    // The first Pod's volume may have the data of a one-member etcd, and then that Pod refuses to start. The other two
    // wait for it, so that they do not form an empty cluster beside that data.
    const isReached = await member.reachFirstMember?.().then(
      () => true,
      () => false,
    );
    return isReached === false
      ? { is: 'waiting', reason: 'the first member of the new cluster has not started yet' }
      : { is: 'ready', reason: 'the cluster is new' };
  }
  const failures: string[] = [];
  for (const other of member.others) {
    try {
      await replaceMember(other, member.peerUrl);
      // etcd takes the list of members from either of the two, so both must know of the change.
      for (const one of member.others) await one.confirmQuorum();
      return {
        is: 'ready',
        reason: 'the volume is empty, so this member joins as a new one and gets the data from the others',
      };
    } catch (error) {
      failures.push((error as Error).message);
    }
  }
  const reason = `the volume is empty, and the other two members must both run before this one can join (${failures.join('; ')}); if their volumes are lost too, restore the tenant from a backup, or delete its Secret NAME-authority to start an empty cluster`;
  return { is: 'waiting', reason };
}

/** Makes one attempt. etcd may start only after the outcome `ready`. */
export async function prepareMember(member: JoiningMember): Promise<JoinOutcome> {
  if (await hasData(member.dataDirectory)) return checkOwner(member);
  const outcome = await prepareEmptyMember(member);
  if (outcome.is === 'ready')
    await writeFile(join(member.dataDirectory, OWNER_FILE), `${member.peerUrl}\n`, { flush: true });
  return outcome;
}
