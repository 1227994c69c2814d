// Loads a snapshot's entries into a new etcd beside the tenant's present data, which it neither reads nor changes.
import { randomUUID } from 'node:crypto';
import { at, listAt, numberAt, textAt } from '../../../json/value.js';
import { pause } from '../../../kube/abort.js';
import { explainError, lacksPermission } from '../../../kube/errors.js';
import type { KubeObject } from '../../../kube/object.js';
import { hasEnded } from '../../../mirror/kinds/pods/state.js';
import { PODS } from '../../../mirror/resources.js';
import type { SnapshotContext } from '../context.js';
import type { EtcdEntry } from '../format.js';
import { execInPod } from '../jobs/exec.js';
import { startJob, type RunningJob } from '../jobs/run.js';
import { withEtcd } from './connect.js';
import { storedValuesOf } from './entries.js';
import { markLoadedCommand } from './folders.js';
import { loadJob, SHELL_CONTAINER } from './job-specs.js';
import { KeyRange } from './key-range.js';
import { clientOfPod, ensureClaim, hasExternalEtcd, memberNames } from './members.js';
import { loadBesidePrefix } from './prefixes.js';
import { firstRevisionAt } from './seed-database.js';
import { keyPrefixOf } from './stateful-set.js';
import { requireUnusedEtcd } from './stopped.js';

const POLL_MS = 500;
const MAX_RESTARTS = 3;
const QUORUM_TIMEOUT_MS = 300_000;
const MAX_LOG_LENGTH = 600;

async function requireLiveEtcd({ release }: SnapshotContext, { metadata }: KubeObject): Promise<void> {
  const pod = await release.host.get(PODS, metadata);
  if (!pod || hasEnded(pod)) throw new Error(`the Pod ${metadata.name} has stopped; run the restore again`);
  const status = listAt(pod, 'status', 'initContainerStatuses').find((one) => at(one, 'name') === 'etcd');
  if ((numberAt(status, 'restartCount') ?? 0) < MAX_RESTARTS) return;
  const log = textAt(status, 'lastState', 'terminated', 'message') ?? '';
  throw new Error(
    `etcd keeps failing in the Pod ${metadata.name} (${log.trim().slice(-MAX_LOG_LENGTH)}); ` +
      `check controlPlane.etcd and the free space on its volume, and run the restore again`,
  );
}

async function waitForQuorum(ctx: SnapshotContext, pod: KubeObject): Promise<KeyRange> {
  const { closed } = ctx.release.host;
  const client = await clientOfPod(ctx, pod.metadata.name);
  const endMs = Math.min(ctx.deadlineMs, Date.now() + QUORUM_TIMEOUT_MS);
  for (;;) {
    try {
      await client.confirmQuorum();
      return new KeyRange(client, keyPrefixOf(ctx.controlPlane));
    } catch (cause) {
      if (lacksPermission(cause)) throw cause;
      await requireLiveEtcd(ctx, pod);
      if (Date.now() >= endMs)
        throw new Error(
          `the new etcd did not start (${explainError(cause)}); check the host's cluster DNS and NetworkPolicies, and run the restore again`,
          { cause },
        );
    }
    await pause(POLL_MS, closed);
  }
}

async function markLoaded(ctx: SnapshotContext, pod: KubeObject, restoreId: string): Promise<void> {
  const command = markLoadedCommand(restoreId);
  const { exitCode, stderr } = await execInPod(ctx, pod, { container: SHELL_CONTAINER, command });
  if (exitCode === 0) return;
  throw new Error(
    `the Pod ${pod.metadata.name} cannot write to etcd's volume (${stderr.trim()}); check its free space`,
  );
}

async function loadMembers(ctx: SnapshotContext, restoreId: string, entries: AsyncIterable<EtcdEntry>): Promise<void> {
  const members = memberNames(ctx);
  for (const member of members) await ensureClaim(ctx, member);
  const cluster = { firstRevision: firstRevisionAt(Date.now()), token: randomUUID() };
  const starts = await Promise.allSettled(members.map(async (member) => startJob(ctx, loadJob(ctx, member, cluster))));
  const jobs: RunningJob[] = starts.flatMap((start) => (start.status === 'fulfilled' ? start.value : []));
  try {
    for (const start of starts) if (start.status === 'rejected') throw start.reason;
    const ranges: KeyRange[] = [];
    for (const { pod } of jobs) ranges.push(await waitForQuorum(ctx, pod));
    const count = (await ranges[0]?.replaceWith(storedValuesOf(entries))) ?? 0;
    // A member answers only once it has every write in its own log.
    for (const range of ranges) await range.requireCount(count);
    for (const { pod } of jobs) await markLoaded(ctx, pod, restoreId);
  } catch (error) {
    await Promise.allSettled(jobs.map(async (job) => job.stop()));
    throw error;
  }
  await Promise.all(jobs.map(async (job) => job.stop()));
}

/** The control plane must be scaled to 0. Each call starts afresh, also after a switch that was cut short. */
export async function loadEtcd(
  ctx: SnapshotContext,
  restoreId: string,
  entries: AsyncIterable<EtcdEntry>,
): Promise<void> {
  await requireUnusedEtcd(ctx);
  if (!hasExternalEtcd(ctx)) return loadMembers(ctx, restoreId, entries);
  return withEtcd(ctx, async (range) => loadBesidePrefix(range, restoreId, storedValuesOf(entries)));
}
