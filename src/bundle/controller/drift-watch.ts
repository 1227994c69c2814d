import type { Lane, WorkQueue } from '../../queue/queue.js';
import { liveForm } from '../../converge/decide/cached-form.js';
import type { ObjectOutcome, Observer } from '../../converge/entry.js';
import { plainNameOf } from '../../converge/names.js';
import { targetKey } from '../../converge/target.js';
import { factsOf } from '../../kinds/catalog.js';
import { onAbort } from '../../kube/abort.js';
import { explain } from '../../kube/errors.js';
import { Informer } from '../../kube/informer/informer.js';
import { apiVersionOf, keyOf, type KubeObject, type Resource } from '../../kube/object.js';
import type { Applier } from '../apply/applier.js';
import type { Run } from '../bundle.js';
import { BUNDLE_LABEL } from '../apply/marks.js';
import { describe, type Member } from '../apply/members.js';
import { entryOf } from '../apply/results.js';
import { isStopped } from '../apply/waiting.js';

/** What one pass over a bundle leaves to be guarded. */
export interface Applied {
  readonly run: Run;
  readonly members: readonly Member[];
  readonly applier: Applier;
}

export interface DriftOptions {
  readonly queue: WorkQueue;
  readonly observer: Observer;
  readonly watchTimeoutMs?: number | undefined;
  /** Throws if the cluster is another one, which needs a run in stages and not repairs one by one. */
  readonly beforeList: () => Promise<void>;
  readonly onCorrection: (entry: ObjectOutcome) => Promise<void>;
  /** An object that was blocked or refused no longer is. */
  readonly onMended: () => void;
}

const kindKey = (resource: Resource): string => `${apiVersionOf(resource)}/${resource.plural}`;

/** Converges each object of a bundle again whenever a watch tells of it. It lasts from one run to the next. */
export class DriftWatch {
  private readonly ending = new AbortController();
  private readonly members: ReadonlyMap<string, Member>;
  private readonly informers = new Map<string, Informer>();
  private readonly stopped = new Set<string>();
  private readonly lane: Lane;
  private readonly stopListening: () => void;

  constructor(
    private readonly applied: Applied,
    private readonly options: DriftOptions,
  ) {
    const { run, members } = applied;
    this.members = new Map(members.map((member) => [member.key, member]));
    this.stopListening = onAbort([run.signal], (reason) => this.ending.abort(reason));
    this.lane = options.queue.lane({
      name: run.bundle.id.name,
      work: async (key) => this.repair(key),
      groupOf: () => '',
      onError: (key, error) => options.observer.failed(explain(error), key),
      signal: this.ending.signal,
    });
    for (const { resource } of members) if (!this.informers.has(kindKey(resource))) this.watch(resource);
  }

  /** Resolves once no repair is under way. */
  async stop(): Promise<void> {
    this.stopListening();
    this.ending.abort();
    await this.lane.drained();
  }

  private watch(resource: Resource): void {
    const { run, members } = this.applied;
    const { observer, watchTimeoutMs, beforeList } = this.options;
    const keyFor = (live: KubeObject): string =>
      targetKey(resource, { ...live.metadata, name: plainNameOf(live, factsOf(resource).maxNameLength) });
    let hasListed = false;
    const informer = new Informer({
      cluster: run.bundle.client.cluster,
      resource,
      watchTimeoutMs,
      beforeList,
      transform: liveForm(),
      labelSelector: `${BUNDLE_LABEL}=${run.bundle.id.name}`,
      onChange: ({ before, after, via }) => {
        const live = after ?? before;
        if (live && (hasListed || via === 'watch') && this.members.has(keyFor(live))) this.lane.add(keyFor(live));
      },
      onState: (state) => {
        if (state.phase === 'failing') observer.failed(explain(state.error));
        if (state.phase !== 'watching' || hasListed) return;
        hasListed = true;
        // The first list says nothing of what was deleted since the run.
        for (const member of members) if (kindKey(member.resource) === kindKey(resource)) this.lane.add(member.key);
      },
    });
    this.informers.set(kindKey(resource), informer);
    informer.start(this.ending.signal);
  }

  private async repair(key: string): Promise<{ requeueAfterMs?: number } | undefined> {
    const { run, applier } = this.applied;
    const { pacing, record } = run.scope;
    const { observer, onCorrection, onMended } = this.options;
    const member = this.members.get(key);
    const cache = member && this.informers.get(kindKey(member.resource));
    if (!member || !cache) return undefined;
    const pauseMs = pacing.fight(key)?.pauseMs ?? 0;
    if (pauseMs > 0 && !cache.get(keyOf({ ...member.name, name: record.state.names[key] ?? member.name.name }))) {
      observer.warned(
        `${describe(member.resource.kind, member.name)} is deleted again and again; corrections are slowed down`,
      );
      return { requeueAfterMs: pauseMs };
    }
    const outcome = await applier.repair(member, cache);
    const entry = entryOf(run.bundle, member, outcome);
    observer.converged(entry);
    if (isStopped(outcome)) {
      this.stopped.add(key);
      return { requeueAfterMs: outcome.requeueAfterMs ?? (outcome.live ? undefined : pacing.noteRefusal(key, true)) };
    }
    if (outcome.change?.action === 'create') pacing.noteCorrection(key);
    if (outcome.change && outcome.waiting === undefined) await onCorrection(entry);
    if (this.stopped.delete(key)) onMended();
    return { requeueAfterMs: outcome.requeueAfterMs };
  }
}
