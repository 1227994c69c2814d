import { setEntry } from '../converge/record/record.js';
import type { KubeObject } from '../kube/object.js';
import { hasStopped } from './kinds/pods/sleep.js';
import type { SourceAndCopy } from './pass/source-and-copy.js';
import type { TenantContext } from './tenant-context.js';

/** Removes a Pod from the record of a sleep once the Pod has been dealt with. `vcsync wake` waits for the last one. */
export class StoppedPodsPruner {
  private readonly doneUids = new Set<string>();

  constructor(private readonly context: TenantContext) {}

  /** Call this after a pass. `before` is the source with which the pass began. */
  notePass(before: KubeObject | undefined, { syncer, source, copy }: SourceAndCopy): void {
    // The pass of a Pod's token Secret has the same source.
    if (syncer.syncSpec.kind.lifecycle !== 'runOnce') return;
    const uid = before?.metadata.uid ?? '';
    if (!this.context.converge.record.state.sleep?.pods[uid]) return;
    const hasLiveCopy = copy !== undefined && !copy.metadata.deletionTimestamp;
    if (source?.metadata.uid !== uid || hasStopped(source) || hasLiveCopy) this.doneUids.add(uid);
  }

  /** Finds the entries whose Pod no longer exists or has ended. Call this only while every cache is synced. */
  noteEndedPods(): void {
    const { syncers, converge } = this.context;
    const recorded = converge.record.state.sleep?.pods;
    if (!recorded) return;
    const ended = new Set(Object.keys(recorded));
    for (const { syncSpec, sources } of syncers.all) {
      if (syncSpec.kind.lifecycle !== 'runOnce') continue;
      for (const pod of sources?.values() ?? []) if (!hasStopped(pod)) ended.delete(pod.metadata.uid ?? '');
    }
    for (const uid of ended) this.doneUids.add(uid);
  }

  /** While the deletion brake is set, what the clusters show is in doubt, and so every entry stays. */
  async prune(): Promise<void> {
    const { brake, converge } = this.context;
    const uids = [...this.doneUids];
    if (brake.cause !== undefined || converge.mode !== 'execute') this.doneUids.clear();
    if (this.doneUids.size === 0) return;
    await converge.record.update((draft) => {
      const pods = draft.sleep?.pods ?? {};
      for (const uid of uids) setEntry(pods, uid, undefined);
      if (Object.keys(pods).length === 0) delete draft.sleep;
    });
    for (const uid of uids) this.doneUids.delete(uid);
  }
}
