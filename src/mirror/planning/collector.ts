import type { Wait } from '../../converge/decide/decision.js';
import { problem } from '../../converge/decide/problems.js';
import { nameHash } from '../../converge/names.js';
import type { Problem } from '../../converge/record/record.js';
import { DEPENDENCY_DEADLINE_MS } from '../../converge/report/reporter.js';
import { targetKey } from '../../converge/target.js';
import type { JsonObject } from '../../json/value.js';
import type { KubeObject, ObjectName, Resource } from '../../kube/object.js';
import type { NamespaceContents } from '../host-namespaces/contents.js';
import { READY, type HostNamespaceState } from '../host-namespaces/state.js';
import { withPatches } from '../mapping/translate.js';
import type { Snapshot } from '../snapshot.js';
import type { PlanRequests, ProblemCollector, SyncContext, TokenAnswer } from '../sync-context.js';
import type { Write } from '../write.js';

/** A live read that the plan needs: of the copy, of a host namespace's contents, or of an object of the tenant. */
export type LiveRead = 'copy' | 'contents' | { readonly resource: Resource; readonly name: ObjectName };

/** Builds the `SyncContext` for a snapshot, and collects what a kind or a lifecycle says through it. */
export class Collector implements ProblemCollector, PlanRequests {
  readonly warnings: Problem[] = [];
  readonly refusedParts: Problem[] = [];
  readonly reads: LiveRead[] = [];
  readonly tokenRequests: Write[] = [];
  /** The first thing that was waited for. */
  waitsFor: Wait | undefined;
  requeueAfterMs: number | undefined;
  readonly cache: ReturnType<Snapshot['readCaches']>;

  constructor(private readonly snapshot: Snapshot) {
    this.cache = snapshot.readCaches((reason) => (this.waitsFor ??= { reason }));
  }

  /** Whether something is still lacking, so that whatever was worked out must be thrown away. */
  get isIncomplete(): boolean {
    return this.waitsFor !== undefined || this.reads.length + this.tokenRequests.length > 0;
  }

  /** Whether there is a warning, a refused part, or a time at which to plan again. */
  get hasProblemsOrTimer(): boolean {
    return this.warnings.length + this.refusedParts.length > 0 || this.requeueAfterMs !== undefined;
  }

  get hostNamespace(): HostNamespaceState {
    return this.snapshot.readHostNamespace?.() ?? READY;
  }

  contextFor(source: KubeObject): SyncContext {
    const { tenant, copy, copyState, isDryRun, nowMs, history, syncSpec } = this.snapshot;
    return {
      tenant,
      source,
      copy,
      otherAtCopyName: copy ? undefined : copyState.live,
      isDryRun,
      nowMs,
      history,
      mapper: syncSpec.mapper,
      keepsNames: (resource) => this.cache.mapperOf(resource)?.keepsNames === true,
      refer: this.cache.refer,
      withPatches: (object) => withPatches(syncSpec, object),
      podOwner: this.snapshot.readPodOwner,
      cache: this.cache,
      problems: this,
      needs: this,
    };
  }

  warn(field: string, message: string): void {
    this.warnings.push(this.problemAt('warning', field, message));
  }

  refusePart(field: string, message: string): void {
    this.refusedParts.push(this.problemAt('refused', field, message));
  }

  blockPart(field: string, message: string): void {
    this.refusedParts.push(this.problemAt('blocked', field, message));
  }

  waitFor(reason: string, pollMs?: number): void {
    this.waitsFor ??= { reason };
    if (pollMs !== undefined) this.requeueAfter(pollMs);
    // Once the wait has been reported, each change must lead to a plan, so that the reported reason stays true.
    else if (this.snapshot.waitedMs < DEPENDENCY_DEADLINE_MS) this.cache.awaitLastLookup();
  }

  waitAtMost(limitMs: number, reason: string): void {
    const leftMs = limitMs - this.snapshot.waitedMs;
    if (leftMs > 0) this.waitFor(reason, leftMs);
  }

  readLive(resource: Resource, name: ObjectName): KubeObject | undefined {
    const { liveReads } = this.snapshot.progress;
    const key = targetKey(resource, name);
    if (!liveReads.has(key)) this.reads.push({ resource, name });
    return liveReads.get(key);
  }

  readContents(): NamespaceContents | undefined {
    const { contents } = this.snapshot.progress;
    if (!contents) this.reads.push('contents');
    return contents;
  }

  requestToken(id: string, serviceAccount: ObjectName, spec: JsonObject): TokenAnswer | undefined {
    const { progress, source, isDryRun } = this.snapshot;
    const answer = isDryRun ? { token: 'a new token' } : progress.tokens.get(id);
    if (!answer && source)
      this.tokenRequests.push({
        do: 'requestToken',
        on: 'source',
        object: source,
        label: id,
        serviceAccount,
        spec,
      });
    return answer;
  }

  requeueAfter(delayMs: number): void {
    this.requeueAfterMs = Math.min(delayMs, this.requeueAfterMs ?? Infinity);
  }

  /**
   * The basis contains the source's UID, so that a later object of the same name gets an Event of its own. It also
   * contains the message, so see converge/report/wording.ts before you change the words of one.
   */
  private problemAt(state: Problem['state'], field: string, message: string): Problem {
    const basis = nameHash(`${this.snapshot.source?.metadata.uid ?? ''} ${message}`);
    return problem(state, basis, [field], `${field}: ${message}`);
  }
}
