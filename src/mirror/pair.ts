import { amend, dueFields, type Place } from '../converge/amend.js';
import { StaleError } from '../converge/execute.js';
import { nameHash } from '../converge/names.js';
import type { ObjectChange } from '../converge/outcome.js';
import { asRefusal } from '../converge/probes.js';
import type { Problem } from '../converge/record/record.js';
import { redacted } from '../converge/redact.js';
import { reusableProblems, problem } from '../converge/decide/problems.js';
import { patchBetween } from '../compare/patch.js';
import { stableJson } from '../json/text.js';
import { withValueAt } from '../json/value.js';
import { factsOf } from '../kinds/catalog.js';
import { ApiError, hasCode } from '../kube/errors.js';
import { keyOf, type KubeObject, type ObjectName } from '../kube/object.js';
import type { ResourceSyncer } from './cache/resource-syncer.js';
import type { Write } from './kind.js';
import { CachedSyncContext, type TenantContext } from './sync-context.js';

/** Writes and races in one go. More means a writer that outruns us, and the queue's backoff takes over. */
const MAX_ROUNDS = 20;

/** The key under which the record holds verdicts on anything but the copy itself. */
export const besideKey = (key: string): string => `${key}#`;

const needsProof = (want: Write): boolean => want.do === 'delete' || want.needsProof === true;

function basisOf(want: Write): string {
  const unversioned = (object: KubeObject): KubeObject =>
    withValueAt(object, ['metadata', 'resourceVersion'], undefined);
  const content = want.do === 'set' ? patchBetween(unversioned(want.object), unversioned(want.next)).body : want.do;
  // A Secret's values may be in it, so it stays in the record, which is a Secret too.
  return nameHash(stableJson([want.label, want.object.metadata.uid ?? '', content]));
}

/** A source and its copy as they are now, through the writes that their wants call for. */
export class Pair {
  readonly key: string;
  /** What was written to each, beyond converging the copy. */
  readonly changes: Partial<Record<Write['on'], ObjectChange>> = {};
  readonly verdicts: Problem[] = [];
  /** Whether the server was asked, and refused. */
  wasRefused = false;
  /** Whether a live read found a copy that had not been compared. No event will tell of it again. */
  isBehind = false;
  copy: KubeObject | undefined;
  private isProven = false;
  /** The labels of wants that were refused or held. */
  private readonly stopped = new Map<string | undefined, Problem>();

  constructor(
    readonly tenantContext: TenantContext,
    readonly syncer: ResourceSyncer,
    readonly name: ObjectName,
    public source: KubeObject | undefined,
  ) {
    this.key = syncer.keyOf(name);
    this.copy = tenantContext.syncers.copyOf(syncer, name);
  }

  /** Whether the copy was made for an earlier source of this name. */
  get isOutlived(): boolean {
    const { copy, source, name } = this;
    return (
      copy !== undefined && this.syncer.syncSpec.naming.ownerOf(copy, name, source?.metadata.uid).is === 'outlived'
    );
  }

  context(source: KubeObject, copy: KubeObject | undefined): CachedSyncContext {
    return new CachedSyncContext(this.tenantContext, this.syncer, source, copy);
  }

  /** Returns the object at the copy's name, ours or not. */
  async readCopy(): Promise<KubeObject | undefined> {
    const { syncer, name, tenantContext } = this;
    const live = await syncer.to.cluster.get(syncer.syncSpec.to.resource, tenantContext.syncers.copyName(syncer, name));
    this.accept('copy', live);
    return live;
  }

  /** Reads both live. Returns the object at the copy's name, ours or not. */
  async refresh(): Promise<KubeObject | undefined> {
    const { syncer, name } = this;
    const known = this.copy?.metadata.resourceVersion;
    const live = await this.readCopy();
    this.isBehind ||= this.copy !== undefined && this.copy.metadata.resourceVersion !== known;
    this.source = await syncer.readSource(name);
    if (this.source) syncer.sources?.observe(this.source);
    // An object that has lost its marks may still be running.
    this.isProven = live === this.copy;
    return live;
  }

  /**
   * Meets the wants in order, asking for them again after each write. One that is refused holds up no other. It ends
   * where a live read finds another source of this name, since they were the wants of the one before.
   */
  async pursue(wantsOf: (context: CachedSyncContext) => readonly (Write | undefined)[]): Promise<void> {
    const done = new Set<string>();
    const uid = this.source?.metadata.uid;
    for (let round = 0, wasRead = false; this.source && this.source.metadata.uid === uid; round++) {
      const context = this.context(this.source, this.copy);
      const want = wantsOf(context).find(
        (one) => one && !done.has(one.label) && !this.stopped.has(one.after) && this.fieldsOf(one).length > 0,
      );
      if (!want) {
        this.verdicts.push(...context.refusedParts, ...context.warnings);
        return;
      }
      try {
        if (needsProof(want) && !wasRead) {
          await this.refresh();
          await this.confirmAbsenceOfCopy();
          wasRead = true;
          continue;
        }
        if (!needsProof(want) || this.isProven) await this.meet(want);
        done.add(want.label);
      } catch (error) {
        if (!hasCode(error, 404, 409) || round >= MAX_ROUNDS) throw error;
        await this.refresh();
      }
    }
  }

  /** Sets the brake if a source would be given up because an older view of the host does not show its copy. */
  private async confirmAbsenceOfCopy(): Promise<void> {
    const { syncer, name, tenantContext, source, copy } = this;
    if (copy || !source || source.metadata.deletionTimestamp || tenantContext.brake.reason !== undefined) return;
    const { object, isConfirmed, olderView } = await syncer.copies.readConfirmed(
      tenantContext.syncers.copyName(syncer, name),
    );
    if (olderView) tenantContext.brake.noteOlderView(syncer.syncSpec.to.side, olderView);
    else if (this.isProven && (object || !isConfirmed)) throw new StaleError('object');
  }

  private placeOf({ on }: Write): Place {
    const { from, to, syncSpec } = this.syncer;
    return on === 'source'
      ? { cluster: from.cluster, resource: syncSpec.kind.resource }
      : { cluster: to.cluster, resource: syncSpec.to.resource };
  }

  private fieldsOf(want: Write): string[] {
    return dueFields(want, this.placeOf(want), this.tenantContext.scope.record);
  }

  /** A refusal of this very write that is not to be tried again yet. */
  private standingRefusal(basis: string): Problem | undefined {
    const { record, pacing, retry, mode } = this.tenantContext.scope;
    const key = besideKey(this.key);
    const earlier = reusableProblems(record, key, mode).find((one) => one.basis === basis);
    return earlier && retry === undefined && !pacing.isRetryDue(key) ? earlier : undefined;
  }

  /** The brake holds any write to the host, and whatever cannot be taken back in the tenant's cluster. */
  private hold(want: Write, fields: readonly string[]): Problem | undefined {
    const { brake } = this.tenantContext;
    const isOnHost = this.syncer.syncSpec[want.on === 'source' ? 'from' : 'to'].side === 'host';
    const reason = isOnHost ? brake.reasonToHoldWrites('host') : brake.reason;
    if (reason === undefined || !(isOnHost || needsProof(want))) return undefined;
    return problem('held', want.do === 'delete' ? 'delete' : 'overwrite', fields, reason);
  }

  private async meet(want: Write): Promise<void> {
    const { scope, events } = this.tenantContext;
    const { source } = this;
    const fields = this.fieldsOf(want);
    const place = this.placeOf(want);
    const basis = basisOf(want);
    const stop = this.hold(want, fields) ?? this.standingRefusal(basis);
    if (stop) {
      this.stop(want, stop);
      return;
    }
    try {
      if (scope.mode === 'execute') this.accept(want.on, await amend(want, place, scope.record));
    } catch (error) {
      if (hasCode(error, 409)) throw error;
      if (error instanceof ApiError)
        error.message = redacted(factsOf(place.resource), error.message, [this.source, this.copy]);
      const { message } = asRefusal(error);
      this.wasRefused = true;
      this.stop(want, problem('refused', basis, fields, `${want.label}: ${message}`));
      return;
    }
    for (const label of want.fallbackFor ?? []) {
      const index = this.verdicts.findIndex((one) => one === this.stopped.get(label));
      if (index >= 0) this.verdicts.splice(index, 1);
    }
    if (source && !this.source && want.on === 'source') this.syncer.noteRemoval(source);
    const earlier = this.changes[want.on];
    this.changes[want.on] = {
      action: want.do === 'delete' ? 'delete' : 'patch',
      fields: [...new Set([...(earlier?.fields ?? []), ...fields])],
      reason: earlier ? `${earlier.reason}, ${want.label}` : want.label,
      consequences: [],
    };
    if (want.notice && source && scope.mode === 'execute')
      await events.emit(source, { type: 'Warning', ...want.notice });
  }

  private stop({ label }: Write, why: Problem): void {
    this.stopped.set(label, why);
    this.verdicts.push(why);
  }

  accept(on: Write['on'], object: KubeObject | undefined): void {
    const { syncer, name } = this;
    if (object) (on === 'source' ? syncer.sources : syncer.copies)?.observe(object);
    const marked = on === 'copy' && object ? syncer.syncSpec.naming.sourceOf(object) : undefined;
    if (on === 'source') this.source = syncer.asSource(object);
    else this.copy = marked && keyOf(marked) === keyOf(name) ? object : undefined;
  }
}
