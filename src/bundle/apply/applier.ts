import { shapeFromCrd } from '../../compare/shape.js';
import { converge, type ConvergeContext } from '../../converge/converge.js';
import { unchangedOutcome, type Outcome } from '../../converge/outcome.js';
import type { Target } from '../../converge/target.js';
import { storeProblems, problem } from '../../converge/decide/problems.js';
import { textAt } from '../../json/value.js';
import { hasCode } from '../../kube/errors.js';
import { NAMESPACES } from '../../kube/namespaces.js';
import { keyOf, resourceName } from '../../kube/object.js';
import { targetOf, type Run } from '../bundle.js';
import { convergeCreateOnly } from './create-only.js';
import { awaitUptake, isServed, misfitOf, SiteUnderCrd } from './custom-kinds.js';
import { plannedOutcome } from './forecast.js';
import type { Graph } from './graph.js';
import { convergeKeepingOld, handoverOf } from './handover.js';
import { servedAs } from './inventory.js';
import { ignoredOn, setsReplicas } from './ignore-rules.js';
import { isCreateOnly } from './marks.js';
import { describe, isCrd, type Member } from './members.js';
import { refersTo } from './references.js';
import type { Results } from './results.js';
import { Rolls } from './roll.js';
import { after, awaitReady, isStopped, LEFT_DELETED, poll, settle } from './waiting.js';

/** How long admission may take to see an object that was just made, or a controller to furnish it. */
const ADMISSION_LAG_MS = 5_000;

/** Applies one member at a time, given what has become of those in earlier stages. */
export class Applier {
  private readonly standIns = new Map<Member, string>();
  private readonly rolls: Rolls;

  constructor(
    private readonly run: Run,
    private readonly graph: Graph,
    private readonly results: Results,
  ) {
    this.rolls = new Rolls(run, graph, results);
  }

  async apply(member: Member): Promise<Outcome> {
    let outcome: Outcome | undefined;
    try {
      await this.rolls.prepare(member);
      outcome = await this.attempt(member);
      return outcome;
    } finally {
      if (!outcome || isStopped(outcome)) await this.findStandIn(member);
    }
  }

  /** One go at a member after the run, which waits for nothing and sends nothing again that was refused. */
  async repair(member: Member, cache: Target['cache']): Promise<Outcome> {
    await this.rolls.prepare(member);
    return this.step(member, { ...this.targetOf(member), cache }, { ...this.run.scope, retry: undefined });
  }

  /** Deletes the old object of a `create-first` replace, unless something in the bundle may still refer to it. */
  async finishHandover(member: Member): Promise<Outcome | undefined> {
    const { scope, observer } = this.run;
    const earlier = this.results.sound(member);
    const intent = handoverOf(scope.record.state, member.key);
    if (!earlier || !intent || isCreateOnly(member.object)) return undefined;
    const oldNames = intent.retiring.map(({ name }) => name).filter((name) => name !== earlier.name);
    const laggard = this.graph.referrersOf(member).find((referrer) => {
      const outcome = this.results.sound(referrer);
      return !outcome || (outcome.live !== undefined && refersTo(outcome.live, member.resource, oldNames));
    });
    if (!laggard || oldNames.length === 0)
      return after(earlier, await settle(this.run, await this.lenient(member, this.targetOf(member))));
    const old = describe(member.resource.kind, { ...member.name, name: oldNames.join(', ') });
    observer.warned(`${old} stays until ${describe(laggard.resource.kind, laggard.name)} has moved to ${earlier.name}`);
    return undefined;
  }

  private async attempt(member: Member): Promise<Outcome> {
    const crd = this.graph.crdOf(member);
    const crdChange = crd && this.results.sound(crd)?.change;
    if (crd && crdChange && this.run.scope.mode === 'plan') return this.forecastUnder(crd, member);
    if (crdChange) await awaitUptake(this.run, member, crdChange.action !== 'create');
    const target = this.targetOf(member);
    const misfit = crd && (await misfitOf(this.run, member, target.client));
    if (misfit) return unchangedOutcome(this.liveName(member), [misfit]);
    return this.run.scope.mode === 'plan' ? this.forecast(member, target) : this.execute(member, target);
  }

  private liveName({ key, name }: Member): string {
    return this.run.scope.record.state.names[key] ?? name.name;
  }

  /** The name by which others refer to it. */
  private nameInUse(member: Member): string {
    return this.standIns.get(member) ?? this.results.sound(member)?.name ?? this.liveName(member);
  }

  /** While a `create-first` replace fails, the old object stands in, unless it has gone or is going. */
  private async findStandIn(member: Member): Promise<void> {
    const { bundle, scope, limit } = this.run;
    for (const { name, uid } of handoverOf(scope.record.state, member.key)?.retiring ?? []) {
      const old = await limit(async () => bundle.client.cluster.get(member.resource, { ...member.name, name }));
      if (old?.metadata.uid !== uid || old.metadata.deletionTimestamp) continue;
      this.standIns.set(member, name);
      return;
    }
  }

  private targetOf(member: Member): Target {
    const object = this.graph.following(member, (referent) => this.nameInUse(referent));
    const target = targetOf(this.run.bundle, member, this.rolls.stamped(member, object));
    const crd = this.graph.crdOf(member);
    const liveCrd = crd && this.results.live(crd);
    const shape = liveCrd && shapeFromCrd(liveCrd, member.resource.version);
    return shape ? { ...target, client: new SiteUnderCrd(target.client, shape) } : target;
  }

  private async liveOf(member: Member, { cache, client }: Target): Promise<Outcome['live']> {
    const name = { ...member.name, name: this.liveName(member) };
    return cache?.get(keyOf(name)) ?? client.cluster.get(member.resource, name);
  }

  /** The target, less the fields that the bundle leaves to others. */
  private async lenient(member: Member, target: Target): Promise<Target> {
    const { ignoreRules } = this.run.bundle;
    if (!ignoreRules) return target;
    const live = !ignoreRules.enforcesReplicas && setsReplicas(member) ? await this.liveOf(member, target) : undefined;
    const ignored = ignoredOn(ignoreRules, member, this.graph.referrersOf(member), live);
    return { ...target, policy: { ...target.policy, compare: { ...target.policy.compare, ignored } } };
  }

  /** Undefined unless the object is gone, and is to stay so. */
  private async leftDeleted(
    member: Member,
    target: Target,
    { mode, record }: ConvergeContext,
  ): Promise<Outcome | undefined> {
    if (!this.run.bundle.ignoreRules?.staysDeleted(member) || member.key in record.state.replacing) return undefined;
    if (await this.liveOf(member, target)) return undefined;
    const verdicts = [LEFT_DELETED];
    const fresh = mode === 'execute' ? await storeProblems(record, member.key, verdicts) : [];
    return { ...unchangedOutcome(this.liveName(member), verdicts), newProblems: fresh };
  }

  private async settle(member: Member, target: Target): Promise<Outcome> {
    return settle(this.run, target, async () => this.step(member, target, this.run.scope));
  }

  private async step(member: Member, strict: Target, scope: ConvergeContext): Promise<Outcome> {
    const deleted = await this.leftDeleted(member, strict, scope);
    if (deleted) return deleted;
    const target = await this.lenient(member, strict);
    try {
      if (isCreateOnly(member.object)) return await convergeCreateOnly(target, scope, this.run.bundle.id);
      return await (this.graph.referrersOf(member).length > 0 ? convergeKeepingOld : converge)(target, scope);
    } catch (error) {
      // The server refuses with a 404 where something that the object names is absent.
      if (!hasCode(error, 404) || error.subject.name === undefined || error.verb !== 'create') throw error;
      const fields = error.subject.kind === NAMESPACES.plural ? ['metadata.namespace'] : [];
      return unchangedOutcome(this.liveName(member), [problem('refused', '', fields, error.message)]);
    }
  }

  /** The member, new in this run, whose absence the server gives as its reason for refusing. */
  private blamed(member: Member, { problems: verdicts }: Outcome): Member | undefined {
    const reason = verdicts.find(({ state }) => state === 'refused')?.message.replace(/^.*? is forbidden: /, '') ?? '';
    if (!/not found|was found|status unknown for quota/.test(reason)) return undefined;
    const words = new Set(reason.split(/[\s"/,]+/));
    return this.graph.needsOf(member).find((needed) => {
      const outcome = this.results.sound(needed);
      return outcome && ['create', 'replace'].includes(outcome.change?.action ?? '') && words.has(outcome.name);
    });
  }

  private async execute(member: Member, target: Target): Promise<Outcome> {
    const look = async (): Promise<Outcome> => this.settle(member, target);
    const outcome = await poll(this.run, ADMISSION_LAG_MS, look, (seen) => !this.blamed(member, seen));
    if (!isCrd(member.object) || isStopped(outcome)) return outcome;
    if (outcome.change) this.run.bundle.client.forgetShapes(textAt(member.object, 'spec', 'group'));
    return awaitReady(this.run, member, outcome);
  }

  private async forecast(member: Member, target: Target, crd?: Member): Promise<Outcome> {
    const namespace = this.graph.namespace(member.name.namespace);
    if (namespace && this.results.sound(namespace)?.change?.action === 'create')
      return plannedOutcome(unchangedOutcome(member.name.name), namespace);
    const outcome = await this.settle(member, target);
    const isRefused = outcome.problems.some(({ state }) => state === 'refused');
    const planned = isRefused ? (this.blamed(member, outcome) ?? crd) : undefined;
    return planned ? plannedOutcome(outcome, planned) : outcome;
  }

  /** The plan for a custom resource whose CRD is itself due to change. */
  private async forecastUnder(crd: Member, member: Member): Promise<Outcome> {
    const { client } = this.run.bundle;
    const isFresh = this.results.sound(crd)?.change?.action === 'replace';
    if (isFresh) return plannedOutcome(unchangedOutcome(member.name.name), crd);
    const target = { ...this.targetOf(member), client: new SiteUnderCrd(client, member.shape) };
    if (await isServed(this.run, member)) return this.forecast(member, target, crd);
    const served = await servedAs(client, resourceName(member.resource));
    const name = this.liveName(member);
    const live = served && (await client.cluster.get(served, { ...member.name, name }));
    return plannedOutcome({ ...unchangedOutcome(name), live }, crd);
  }
}
