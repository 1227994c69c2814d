// A Lease lets only one `snapshot create` or `snapshot restore` act on a release at a time.
import { randomUUID } from 'node:crypto';
import { numberAt, textAt } from '../../json/value.js';
import { pause } from '../../kube/abort.js';
import { hasCode } from '../../kube/errors.js';
import type { KubeObject, ObjectName } from '../../kube/object.js';
import { LEASES } from '../../mirror/resources.js';
import { deleteIfPresent } from '../../mirror/teardown.js';
import { HeldLease, readClocks } from '../../runtime/election/held-lease.js';
import { holderOf, LeaseWriter } from '../../runtime/election/lease.js';
import { Release } from '../release.js';

const DURATION_MS = 45_000;
const RENEW_EVERY_MS = 3_000;
const POLL_MS = 1_000;

export const snapshotLeaseName = ({ namespace, name }: Release): ObjectName => ({
  namespace,
  name: `vcsync.snapshot.${name}`,
});

const busyError = ({ name }: Release): Error =>
  new Error(`another snapshot or restore of ${name} is running; wait until it has ended`);

/** Returns the Lease once it may be taken. Throws as soon as its holder renews it. */
async function waitUntilFree(release: Release, progress: (text: string) => void): Promise<KubeObject | undefined> {
  const read = async (): Promise<KubeObject | undefined> => release.host.get(LEASES, snapshotLeaseName(release));
  const first = await read();
  if (holderOf(first) === undefined) return first;
  const heldMs = Math.min((numberAt(first, 'spec', 'leaseDurationSeconds') ?? 0) * 1000, DURATION_MS);
  progress(`Waiting up to ${heldMs / 1000} s to see whether an earlier command is still running.`);
  for (const freeAtMs = performance.now() + heldMs; performance.now() < freeAtMs;) {
    await pause(POLL_MS, release.host.closed);
    const lease = await read();
    if (holderOf(lease) === undefined) return lease;
    if (textAt(lease, 'spec', 'renewTime') !== textAt(first, 'spec', 'renewTime')) throw busyError(release);
  }
  return first;
}

async function keepRenewing(writer: LeaseWriter, taken: KubeObject, held: HeldLease): Promise<void> {
  while (!held.ended.aborted) {
    try {
      await pause(RENEW_EVERY_MS, held.ended);
      const sentAt = readClocks();
      await writer.renew(taken);
      held.extend(sentAt);
    } catch (error) {
      if (hasCode(error, 404, 422)) held.end('another snapshot command has taken over the release');
    }
  }
}

/** The two clients of one release. Neither writes after the Lease is lost. */
export interface LeasedRelease {
  readonly release: Release;
  /** A signal does not abort this one, so it can undo what the command has begun. */
  readonly forCleanup: Release;
}

/** Runs `work` while this process holds the release's snapshot Lease. */
export async function withSnapshotLease<Result>(
  release: Release,
  progress: (text: string) => void,
  work: (leased: LeasedRelease) => Promise<Result>,
): Promise<Result> {
  const seen = await waitUntilFree(release, progress);
  const sentAt = readClocks();
  const host = release.host.withScope({ signal: new AbortController().signal, priorityTimeoutMs: DURATION_MS / 6 });
  const writer = new LeaseWriter(host, snapshotLeaseName(release), randomUUID());
  const taken = await writer.take(seen, DURATION_MS).catch((error: unknown) => {
    throw hasCode(error, 409) ? busyError(release) : error;
  });
  const held = new HeldLease((DURATION_MS * 2) / 3, sentAt);
  const renewing = keepRenewing(writer, taken, held);
  const until = (signal: AbortSignal): Release =>
    new Release(host.withScope({ signal, beforeWrite: () => held.assertHeld() }), release.namespace, release.name);
  try {
    return await work({
      release: until(AbortSignal.any([release.host.closed, held.ended])),
      forCleanup: until(held.ended),
    });
  } finally {
    const isHeld = !held.ended.aborted;
    held.end('the command has ended');
    await renewing;
    // A Lease that stays only makes the next command wait for it to expire.
    if (isHeld) await deleteIfPresent(host, LEASES, taken).catch(() => undefined);
  }
}
