import type { Outcome } from '../converge/outcome.js';
import { problem } from '../converge/decide/problems.js';
import { withValueAt } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import type { SyncContext, Write } from './kind.js';
import { leave, remove } from './leaving.js';
import { finalizerOf, RETAINED_MARK } from './mapping/names.js';
import type { Pair } from './pair.js';

/** Ours, the garbage collector's, and those that the host has too for as long as a copy is in use. */
const INDIFFERENT_FINALIZER = /\.vcsync\.io\/copy$|^(foregroundDeletion|orphan|kubernetes\.io\/pvc?-protection)$/;
const RETENTION = 'its retention';

export function finalizerWant(pair: Pair, source: KubeObject, isWanted: boolean): Write {
  const ours = finalizerOf(pair.tenantContext.tenant.name);
  const present = source.metadata.finalizers ?? [];
  const finalizers = isWanted ? [...new Set([...present, ours])] : present.filter((one) => one !== ours);
  return {
    on: 'source',
    label: 'our finalizer',
    do: 'set',
    object: source,
    next: { ...source, metadata: { ...source.metadata, finalizers } },
  };
}

/** The wish must outlast the source that carried it, or the next of that name would take the data along. */
function retentionWant({ copy }: SyncContext): Write | undefined {
  const next = copy && withValueAt(copy, ['metadata', 'annotations', RETAINED_MARK], 'true');
  return next && { on: 'copy', label: RETENTION, do: 'set', object: copy, next };
}

/** For a kind that holds data, whose source is gone or going. */
export async function finalize(pair: Pair): Promise<Outcome> {
  const { source, syncer, name, tenantContext } = pair;
  if (source?.metadata.finalizers?.includes(finalizerOf(tenantContext.tenant.name))) {
    // Whoever holds the source back, as for a last backup, counts on its data.
    const holder = source.metadata.finalizers.find((one) => !INDIFFERENT_FINALIZER.test(one));
    if (holder && pair.copy && !pair.copy.metadata.deletionTimestamp)
      return leave(pair, problem('kept', holder, [], `the copy is kept until the finalizer ${holder} is removed`));
    // The copy of an earlier source, which this one was never linked to, is not this one's to take along.
    const isRetained = !pair.isOutlived && (await syncer.syncSpec.kind.isRetained?.(pair.context(source, pair.copy)));
    const stays = pair.isOutlived || isRetained;
    const outcome = await (stays ? leave(pair) : remove(pair, (fresh) => fresh?.metadata.uid === source.metadata.uid));
    if (outcome.problems.length > 0) return outcome;
    await pair.pursue((context) => [
      isRetained ? retentionWant(context) : undefined,
      { ...finalizerWant(pair, context.source, false), after: RETENTION },
    ]);
    return outcome;
  }
  if (source) return leave(pair);
  // A source that is merely deselected must not be held up by us.
  const deselected = await syncer.from.cluster.get(syncer.syncSpec.kind.resource, name);
  if (deselected && !syncer.asSource(deselected)) {
    pair.source = deselected;
    await pair.pursue((context) => [finalizerWant(pair, context.source, false)]);
    pair.source = undefined;
  }
  if (!pair.copy || pair.copy.metadata.deletionTimestamp) return leave(pair);
  const message =
    'its source was retained, or went without our finalizer seeing it deleted, so the copy is kept; it is linked again if the name returns';
  return leave(pair, problem('kept', pair.copy.metadata.uid ?? '', [], message));
}
