import PQueue from 'p-queue';
import type { BundleConfig } from '../../config/bundle-schema.js';
import type { RulesConfig, TenantConfig } from '../../config/schema.js';
import type { Clock } from '../../queue/clock.js';
import type { ConvergeContext } from '../../converge/converge.js';
import type { ObjectOutcome, Observer } from '../../converge/entry.js';
import { Pacing } from '../../converge/pacing.js';
import type { Runs } from '../../converge/record/runs.js';
import type { RecordStore } from '../../converge/record/store.js';
import type { ClusterClient } from '../../converge/cluster-client.js';
import { stableJson } from '../../json/text.js';
import { equal } from '../../json/value.js';
import { explain } from '../../kube/errors.js';
import { requireAnchor } from '../../kube/namespaces.js';
import type { Run } from '../bundle.js';
import type { Applied } from './drift-watch.js';
import { Findings } from '../apply/findings.js';
import {
  bundleRecord,
  correctionOf,
  editRuns,
  repeats,
  runsOf,
  withCorrection,
  withRun,
  type Ended,
} from './history.js';
import { track } from '../apply/inventory.js';
import { idleEntries } from '../apply/ignore-rules.js';
import { manifestsWithinLimits } from '../manifest/limits.js';
import { tenantBundleId } from '../apply/marks.js';
import { membersOf, type Member } from '../apply/members.js';
import { runBundle } from '../apply/run.js';
import { haveSameInputs, Supply, type Rendered, type RenderInputs } from './supply.js';
import { Tally } from './tally.js';
import { isUpToDate, type Poll, type Reason, type Trigger, type TriggerFacts } from './trigger.js';

interface End {
  readonly client: ClusterClient;
  readonly watchTimeoutMs?: number | undefined;
}

export interface BundlesOptions {
  readonly tenant: TenantConfig;
  readonly virtual: End;
  readonly host: End;
  readonly rules: RulesConfig;
  /** `run` follows its triggers for ever. The others go over each bundle once. */
  readonly mode: 'run' | 'sync' | 'plan';
  readonly retryRefused?: boolean | undefined;
  /** For git, kustomize and helm. */
  readonly env: NodeJS.ProcessEnv;
  readonly clock: Clock;
  readonly observer: Observer;
  /** Told of each run, with its reasons. */
  readonly log?: { info(details: object, message: string): void } | undefined;
  readonly signal: AbortSignal;
}

const CONCURRENCY = 16;

/** Carries out the runs of one bundle of a tenant, and keeps their account. It does not say when. */
export class Runner {
  readonly record: RecordStore;
  readonly supply: Supply;
  readonly observer: Observer;
  /** The last pass that went over every object. */
  applied: (Applied & RenderInputs) | undefined;
  isNewCluster = false;
  hasWaited = false;
  private readonly pacing: Pacing;

  constructor(
    readonly bundle: BundleConfig,
    private readonly options: BundlesOptions,
  ) {
    const { host, tenant, env, signal, observer } = options;
    this.record = bundleRecord(host.client.cluster, tenant, bundle);
    this.supply = new Supply(bundle, this.record, options.virtual.client.cluster, { env, signal });
    this.pacing = new Pacing(options.clock);
    this.observer = {
      converged: (entry) => observer.converged(entry),
      failed: (message, about) => observer.failed(`bundle ${bundle.name}: ${message}`, about),
      warned: (message) => observer.warned(`bundle ${bundle.name}: ${message}`),
    };
  }

  get runs(): Runs {
    return runsOf(this.record.state, this.bundle);
  }

  facts(poll: Poll, due: Pick<TriggerFacts, 'isResyncDue' | 'isRetryDue'>): TriggerFacts {
    const { bundle, runs, isNewCluster } = this;
    const follows = this.options.mode !== 'run' || bundle.pollInterval.ms > 0;
    return { suspend: bundle.suspend, spec: this.supply.spec, follows, runs, poll, isNewCluster, ...due };
  }

  /** Reads which cluster the tenant's is. What was applied to another one says nothing about this one. */
  async identify(): Promise<void> {
    const { uid } = (await requireAnchor(this.options.virtual.client.cluster)).metadata;
    if ((this.record.state.identity ?? uid) !== uid) {
      this.isNewCluster = true;
      this.applied = undefined;
      this.observer.warned("the tenant's cluster is another one than before; nothing is pruned on the old inventory");
    }
    if (this.options.mode === 'plan') return;
    await this.record.update((draft) => {
      draft.runs = runsOf(draft, this.bundle);
      if ((draft.identity ?? uid) !== uid) {
        Object.assign(draft, { inventory: {}, verdicts: {}, replacing: {}, replaced: {} });
        delete draft.runs.made;
        if (draft.runs.accepted && this.bundle.source.helm) draft.runs.accepted.isForOtherCluster = true;
      }
      draft.identity = uid;
    });
  }

  /** One run. A quiet one sends nothing again that was refused, and does not count a failure that is on record. */
  async run({ reasons, takes, answers: asked }: Trigger & { is: 'run' }, poll: Poll, isQuiet: boolean): Promise<void> {
    const { accepted } = this.runs;
    const tally = new Tally(this.observer);
    const retry = reasons.includes('asked') ? 'all' : isQuiet ? undefined : 'refused';
    let revision = takes === 'accepted' ? accepted?.revision : poll.is === 'at' ? poll.revision : undefined;
    let read: Runs['accepted'];
    try {
      if (takes === 'newest' && poll.is === 'failing') throw new Error(poll.cause);
      const snapshot =
        takes === 'accepted'
          ? await this.recall()
          : await this.newest(revision ?? '', asked, reasons.includes('asked'));
      const { capabilities } = snapshot;
      revision = snapshot.revision;
      const members = await this.membersOf(snapshot);
      read = { revision, spec: this.supply.spec, asked, ...(capabilities && { capabilities }) };
      if (accepted && !haveSameInputs(accepted, read)) await this.begin(read);
      await this.pass(snapshot, members, tally, { retry, prune: this.bundle.prune, wait: this.bundle.wait });
    } catch (error) {
      this.options.signal.throwIfAborted();
      tally.failed(explain(error));
    }
    await this.conclude(this.ended(reasons, revision, tally), isQuiet, {
      answered: asked,
      ...(read && { accepted: read }),
    });
    this.isNewCluster = false;
  }

  /** Goes over the accepted revision, which is no run: what it writes is a correction. Only a failure makes an entry. */
  async check(): Promise<void> {
    const { bundle, options } = this;
    const isCurrent = isUpToDate(this.runs);
    const tally = new Tally(this.observer);
    const snapshot = await this.recall();
    const [prune, wait] = [bundle.prune && isCurrent, bundle.wait && options.mode !== 'run'];
    await this.pass(snapshot, await this.membersOf(snapshot), tally, { retry: undefined, prune, wait });
    if (options.mode === 'plan') return;
    await Promise.all([...tally.changes.values()].map(async (entry) => this.count(entry)));
    if (isCurrent && tally.summary.result !== 'succeeded')
      await this.conclude(this.ended(['repair'], snapshot.revision, tally), false, {});
  }

  async count(entry: ObjectOutcome): Promise<void> {
    const correction = correctionOf(entry);
    const at = new Date().toISOString();
    if (correction) await editRuns(this.record, this.bundle, (runs) => withCorrection(runs, correction, at));
  }

  private async begin(read: NonNullable<Runs['accepted']>): Promise<void> {
    if (this.options.mode === 'plan') return;
    await editRuns(this.record, this.bundle, (runs) => ({ ...runs, accepted: { ...read, isUnfinished: true } }));
  }

  /**
   * A chart keeps the capabilities that it was applied with until there is a new revision, spec, trigger or cluster. So
   * a restart, a resync, a retry and an upgrade of vcsync all render the same manifests, and need no discovery.
   */
  private async inputsFor(revision: string, asked: number): Promise<RenderInputs> {
    const { accepted } = this.runs;
    const isAccepted =
      accepted?.revision === revision && accepted.spec === this.supply.spec && accepted.asked === asked;
    const isCurrent = isAccepted && !accepted.isForOtherCluster && !this.isNewCluster;
    return { revision, capabilities: isCurrent ? accepted.capabilities : await this.supply.discover() };
  }

  private async newest(polled: string, asked: number, isAsked: boolean): Promise<Rendered> {
    const inputs = await this.inputsFor(polled, asked);
    const rendered = (isAsked ? undefined : this.supply.inHand(inputs)) ?? (await this.supply.read(inputs));
    if (rendered.revision === polled || !this.bundle.source.helm) return rendered;
    // The source has moved on since the poll, and the stored capabilities are only for the revision that they came with.
    return this.supply.read(await this.inputsFor(rendered.revision, asked));
  }

  private async recall(): Promise<Rendered> {
    const { revision = '', asked = 0 } = this.runs.accepted ?? {};
    const inputs = await this.inputsFor(revision, asked);
    const rendered = this.supply.inHand(inputs) ?? (await this.supply.read(inputs));
    if (rendered.revision === revision) return rendered;
    throw new Error(
      `the source no longer has the revision that was applied, so drift is not repaired until the next run; ask for one with: vcsync trigger -c FILE --tenant ${this.options.tenant.name} --bundle ${this.bundle.name}`,
    );
  }

  private async membersOf({ documents }: Rendered): Promise<Member[]> {
    const { bundle, options } = this;
    const findings = new Findings((message) => this.observer.warned(message));
    const manifests = await manifestsWithinLimits(documents, findings, options.signal);
    findings.throwSummary();
    if (manifests.length === 0 && !bundle.allowEmpty)
      throw new Error('the source holds no manifests; if that is meant, set allowEmpty: true');
    const id = tenantBundleId(options.tenant.name, bundle.name);
    const { client } = options.virtual;
    const members = await membersOf(
      manifests,
      { client, id, namespace: bundle.namespace, validate: 'strict' },
      findings,
    );
    findings.throwSummary();
    for (const index of idleEntries(bundle.ignoreFields, members))
      this.observer.warned(`ignoreFields[${index}] matches none of the manifests`);
    return members;
  }

  private async pass(
    snapshot: Rendered,
    members: readonly Member[],
    tally: Tally,
    { retry, prune, wait }: { retry: ConvergeContext['retry']; prune: boolean; wait: boolean },
  ): Promise<void> {
    const { tenant, virtual, rules, mode, retryRefused, signal } = this.options;
    const { name, adopt, onDrift, rollOnConfigChange, ignoreFields, timeout } = this.bundle;
    const { record, pacing } = this;
    const isStale = this.isNewCluster && mode === 'plan';
    const queue = new PQueue({ concurrency: CONCURRENCY });
    const digestOf = ({ object }: Member): string => this.supply.digest(stableJson(object));
    const staysDeleted = (member: Member): boolean =>
      onDrift === 'report' && !isStale && record.state.runs?.made?.[member.key] === digestOf(member);
    const run: Run = {
      bundle: {
        id: tenantBundleId(tenant.name, name),
        tenant: tenant.name,
        client: virtual.client,
        rules,
        adopt,
        onDrift,
        rollOnConfigChange,
        wait,
        prune: prune && !isStale,
        timeoutMs: timeout.ms,
        ignoreRules: { ignoreFields, staysDeleted },
      },
      scope: { mode: mode === 'plan' ? 'plan' : 'execute', record, pacing, retry: retryRefused ? 'all' : retry },
      limit: async (task) =>
        queue.add(async () => {
          signal.throwIfAborted();
          return task();
        }),
      onWait: () => (this.hasWaited = true),
      observer: tally,
      signal,
    };
    // A repair may have made an object again that another process was pruning, and has since forgotten.
    if (this.applied) await track(record, this.applied.members);
    this.applied = undefined;
    this.supply.keep(snapshot);
    const { applier, results } = await runBundle(run, members);
    signal.throwIfAborted();
    this.applied = { run, members, applier, revision: snapshot.revision, capabilities: snapshot.capabilities };
    if (mode === 'plan') return;
    const isMade = (member: Member): boolean => staysDeleted(member) || results.sound(member) !== undefined;
    const made = onDrift === 'report' ? members.filter(isMade).map((one) => [one.key, digestOf(one)] as const) : [];
    await editRuns(record, this.bundle, ({ made: earlier, ...runs }) =>
      made.length > 0 ? { ...runs, made: Object.fromEntries(made) } : runs,
    );
  }

  private ended(reasons: readonly Reason[], revision: string | undefined, tally: Tally): Ended {
    return { reasons: [...reasons], revision, spec: this.supply.spec, at: new Date().toISOString(), ...tally.summary };
  }

  private async conclude(ended: Ended, isQuiet: boolean, learnt: Partial<Runs>): Promise<void> {
    if (this.options.mode === 'plan') return;
    // To be blocked still is no news, and costs no write.
    const isUncounted = isQuiet || (ended.result === 'blocked' && ended.reasons.join() === 'retry');
    const { history, accepted } = this.runs;
    const isKnown = repeats(history[0], ended) && equal(learnt.accepted ?? accepted, accepted);
    if (isUncounted && ended.changed === 0 && isKnown) return;
    await editRuns(this.record, this.bundle, (runs) => withRun({ ...runs, ...learnt }, ended));
    const { spec, at, ...details } = ended;
    this.options.log?.info(
      { bundle: this.bundle.name, ...details },
      `run ${ended.result}: ${ended.reasons.join(', ')}`,
    );
  }
}
