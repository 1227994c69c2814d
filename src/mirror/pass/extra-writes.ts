import { patchBetween } from '../../compare/patch.js';
import { problem } from '../../converge/decide/problems.js';
import type { Operation, WriteRequest, WriteResult } from '../../converge/executor.js';
import type { ObjectChange } from '../../converge/outcome.js';
import type { Next } from '../../converge/pipeline.js';
import type { Problem } from '../../converge/record/record.js';
import { reportWarning } from '../../converge/report/reporter.js';
import { equal, textAt } from '../../json/value.js';
import { isGone, resourceName, type KubeObject } from '../../kube/object.js';
import { changedFields, revisedUnstored } from '../planning/changed-fields.js';
import { basisOf, resourceWritten } from '../planning/due-writes.js';
import { SERVICE_ACCOUNTS } from '../resources.js';
import type { TokenAnswer } from '../sync-context.js';
import type { TenantContext } from '../tenant-context.js';
import type { Write } from '../write.js';
import type { SourceAndCopy } from './source-and-copy.js';

const needsLiveRead = (write: Write): boolean => write.do === 'delete' || write.needsLiveRead === true;

function operationOf(write: Write): Operation {
  if (write.do !== 'update') return write;
  const { object, next, subresource, fieldManager } = write;
  return { do: 'patch', name: object.metadata, patch: patchBetween(object, next), subresource, fieldManager };
}

/** The part of a pass that concerns every `Write`: it builds the request for the executor, and keeps the result. */
export class ExtraWrites {
  readonly sent = new Set<string>();
  readonly refusedOrHeld = new Map<string, Problem>();
  readonly tokens = new Map<string, TokenAnswer>();
  readonly changes: Partial<Record<Write['on'], ObjectChange>> = {};
  wasRefused = false;
  /** The labels of refused writes for which a fallback has succeeded. */
  private readonly coveredByFallback = new Set<string>();

  constructor(
    private readonly context: TenantContext,
    private readonly objects: SourceAndCopy,
    /** Reads both objects live, and returns whether either has changed. */
    private readonly readBoth: () => Promise<boolean>,
  ) {}

  get problems(): Problem[] {
    return [...this.refusedOrHeld].flatMap(([label, one]) => (this.coveredByFallback.has(label) ? [] : [one]));
  }

  requestFor(write: Write): WriteRequest {
    const { syncer, source, copy } = this.objects;
    const { cluster } = write.on === 'source' ? syncer.from : syncer.to;
    if (write.do === 'requestToken') return { cluster, resource: SERVICE_ACCOUNTS, operation: write };
    return {
      cluster,
      resource: resourceWritten(syncer.syncSpec, write),
      operation: operationOf(write),
      mode: this.context.converge.mode === 'plan' ? 'skip' : 'send',
      confirm: needsLiveRead(write) ? async () => this.confirm(write) : undefined,
      brakeReason: () => this.brakeReason(write),
      sensitive: [source, copy],
    };
  }

  async noteResult(write: Write, result: WriteResult): Promise<Next> {
    if (write.do === 'requestToken') return this.noteToken(write.label, result);
    const { converge } = this.context;
    const { source } = this.objects;
    const fields = this.fieldsOf(write);
    if (result.is === 'held')
      this.refusedOrHeld.set(
        write.label,
        problem('held', write.do === 'delete' ? 'delete' : 'overwrite', fields, result.reason),
      );
    if (result.is === 'refused') {
      this.wasRefused = true;
      this.refusedOrHeld.set(
        write.label,
        problem('refused', basisOf(write), fields, `${write.label}: ${result.refusal.message}`),
      );
    }
    if (result.is !== 'done') return 'planAgain';

    this.sent.add(write.label);
    for (const label of write.fallbackFor ?? []) this.coveredByFallback.add(label);
    if (!write.isReport) this.noteChange(write, fields);
    if (write.event) await reportWarning(source, write.event, converge);
    if (converge.mode === 'plan') return 'planAgain';
    const stored = await this.acceptResult(write, result.object);
    return write.keepsPlanValid && hasExpectedResult(write, stored) ? 'continue' : 'planAgain';
  }

  /**
   * Reads live before a write that cannot be undone. The write is dropped if the object at the copy's name lacks our
   * marks, because it may be a copy that has lost them and is still running.
   */
  private async confirm(write: Write): Promise<boolean> {
    const { objects } = this;
    if (!objects.hasReadBoth && (await this.readBoth())) return false;
    await objects.confirmAbsenceOfCopy();
    if (objects.copyWriter.live === objects.copy) return true;
    this.sent.add(write.label);
    return false;
  }

  /** The brake holds every write to the host. In the tenant's cluster it holds what cannot be undone. */
  private brakeReason(write: Write): string | undefined {
    const { brake } = this.context;
    const { side } = this.objects.syncer.syncSpec[write.on === 'source' ? 'from' : 'to'];
    if (side === 'host') return brake.reasonToHoldWrites('host');
    return needsLiveRead(write) ? brake.reason : undefined;
  }

  private noteToken(id: string, result: WriteResult): Next {
    if (result.is === 'refused') this.tokens.set(id, { refusal: result.refusal.message });
    if (result.is !== 'done') return 'planAgain';
    this.tokens.set(id, { token: textAt(result.object, 'status', 'token') ?? '' });
    return 'planAgain';
  }

  private fieldsOf(write: Write): string[] {
    const { unstored } = this.context.converge.record.state;
    return changedFields(write, unstored[resourceName(resourceWritten(this.objects.syncer.syncSpec, write))]);
  }

  private noteChange(write: Write, fields: readonly string[]): void {
    const earlier = this.changes[write.on];
    this.changes[write.on] = {
      action: write.do === 'delete' ? 'delete' : 'patch',
      fields: [...new Set([...(earlier?.fields ?? []), ...fields])],
      reason: earlier ? `${earlier.reason}, ${write.label}` : write.label,
      consequences: [],
    };
  }

  /** Returns the object as it is after the write. If the answer lacks it, as after a Binding, it is read. */
  private async acceptResult(write: Write, answer: KubeObject | undefined): Promise<KubeObject | undefined> {
    const { objects } = this;
    const { syncer, source } = objects;
    const resource = resourceWritten(syncer.syncSpec, write);
    const { cluster } = write.on === 'source' ? syncer.from : syncer.to;
    const stored = answer ? (isGone(answer) ? undefined : answer) : await cluster.get(resource, write.object.metadata);
    if (write.on === 'copy') objects.copyWriter.accept(stored);
    else objects.acceptSource(syncer.asSource(stored));
    if (write.on === 'copy' && answer && !stored) objects.copyWriter.acceptDeleted(answer);
    if (source && !objects.source) syncer.noteRemoval(source);

    if (write.do === 'update' && write.subresource === 'status' && answer) {
      const { record } = this.context.converge;
      const key = resourceName(resource);
      const revise = (known: readonly string[] = []): string[] => revisedUnstored(known, write, answer);
      if (!equal(revise(record.state.unstored[key]), record.state.unstored[key] ?? []))
        await record.update((draft) => void (draft.unstored[key] = revise(draft.unstored[key])));
    }
    return stored;
  }
}

/** A delete has no resourceVersion as a precondition, so the object may have changed in other ways too. */
function hasExpectedResult({ do: action, on, object }: Write, stored: KubeObject | undefined): boolean {
  if (action !== 'delete') return true;
  if (on === 'source') return stored === undefined;
  return (
    stored !== undefined &&
    equal(stored.status, object.status) &&
    textAt(stored, 'spec', 'nodeName') === textAt(object, 'spec', 'nodeName')
  );
}
