// The API server compacts etcd every five minutes. That frees pages inside the file, but only a defragmentation shrinks
// the file, and etcd refuses writes once the file has reached its quota.
import { listAt, textAt, type Json } from '../../json/value.js';
import { EtcdRefusal, type EtcdClient, type MemberStatus } from './client.js';

const MIB = 2 ** 20;
const MIN_UNUSED_BYTES = 32 * MIB;
/** An alarm is cleared only below this part of the quota, so that the next few writes do not raise it again. */
const MAX_QUOTA_FRACTION = 0.9;
const SLOW_CALL_TIMEOUT_MS = 300_000;

export type MaintenanceStep =
  | { readonly did: 'compact'; readonly revision: string }
  | { readonly did: 'defragment'; readonly member: string; readonly fromBytes: number; readonly toBytes: number }
  | { readonly did: 'clear the NOSPACE alarm' };

/** A member answers no request while it is defragmented. That pays for a large gain, or for a small one if it is full. */
export function isWorthDefragmenting(
  { fileBytes, usedBytes }: Pick<MemberStatus, 'fileBytes' | 'usedBytes'>,
  isFull: boolean,
): boolean {
  const unusedBytes = fileBytes - usedBytes;
  return isFull ? unusedBytes >= fileBytes / 20 : unusedBytes >= Math.max(MIN_UNUSED_BYTES, fileBytes / 2);
}

async function spaceAlarms(member: EtcdClient): Promise<Json[]> {
  const answer = await member.call('maintenance/alarm', { action: 'GET' });
  return listAt(answer, 'alarms').filter((alarm) => textAt(alarm, 'alarm') === 'NOSPACE');
}

/** Drops all history. Returns the revision, or undefined if there was no history. */
async function compact(member: EtcdClient): Promise<string | undefined> {
  const { revision } = await member.status();
  try {
    await member.call('kv/compaction', { revision, physical: true }, SLOW_CALL_TIMEOUT_MS);
    return revision;
  } catch (error) {
    if (error instanceof EtcdRefusal && error.message.includes('has been compacted')) return undefined;
    throw error;
  }
}

async function requireSpace(member: EtcdClient): Promise<void> {
  const [{ fileBytes }, quotaBytes] = [await member.status(), await member.quotaBytes()];
  if (fileBytes <= quotaBytes * MAX_QUOTA_FRACTION) return;
  throw new Error(
    `etcd in ${member.name} is full and refuses writes: it holds ${Math.round(fileBytes / MIB)} MiB, and its quota is ` +
      `${Math.round(quotaBytes / MIB)} MiB; raise --quota-backend-bytes in controlPlane.etcd.extraArgs`,
  );
}

/**
 * Defragments the members for which it pays, one at a time and the leader last, and clears a NOSPACE alarm. Throws, and
 * leaves the remaining members alone, if any member is unhealthy: pausing a second one would cost the quorum.
 */
export async function defragment(
  members: readonly EtcdClient[],
  onStep: (step: MaintenanceStep) => void,
): Promise<void> {
  const statuses = await Promise.all(members.map(async (member) => ({ member, ...(await member.status()) })));
  const leader = statuses.find(({ isLeader }) => isLeader)?.member;
  if (!leader) throw new Error('etcd has no leader, so it is not defragmented; see the logs of its containers');
  const alarms = await spaceAlarms(leader);
  // The API server starts each compaction with a write, so it cannot compact an etcd that is full.
  const revision = alarms.length > 0 ? await compact(leader) : undefined;
  if (revision !== undefined) onStep({ did: 'compact', revision });

  for (const { member, ...before } of statuses.toSorted((a, b) => Number(a.isLeader) - Number(b.isLeader))) {
    // etcd counts the pages that a compaction has freed only after further writes.
    if (revision === undefined && !isWorthDefragmenting(before, alarms.length > 0)) continue;
    await Promise.all(members.map((one) => one.confirmQuorum()));
    await member.call('maintenance/defragment', {}, SLOW_CALL_TIMEOUT_MS);
    const { fileBytes } = await member.status();
    onStep({ did: 'defragment', member: member.name, fromBytes: before.fileBytes, toBytes: fileBytes });
  }

  if (alarms.length === 0) return;
  for (const member of members) await requireSpace(member);
  for (const alarm of alarms) {
    const memberID = textAt(alarm, 'memberID') ?? '0';
    await leader.call('maintenance/alarm', { action: 'DEACTIVATE', alarm: 'NOSPACE', memberID });
  }
  onStep({ did: 'clear the NOSPACE alarm' });
}
