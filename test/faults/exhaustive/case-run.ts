// One run of a scenario, with at most one perturbation.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Fault, ProxiedRequest } from '../../support/proxy.js';
import { Books, sourceUidOf, wasRaced } from '../books.js';
import { tendNamespace } from '../namespaces.js';
import { tendClaim, tendPod } from '../node.js';
import { isLease, PATIENCE_MS, SIDES, within, type Side } from '../stage.js';
import * as history from './history.js';
import type { Case, Perturbation } from './perturbations.js';
import { describe, Points } from './points.js';
import { Programs, type Instance } from './programs.js';
import type { Scenario, ScenarioStep, World } from './scenario.js';
import type { Worker } from './worker.js';

/** So long without a request or an event, the programs have most likely nothing more to send. It decides no check. */
const LULL_MS = 40;
const LULL_LIMIT_MS = 1_000;
/** So long without a write or an event is longer than the program's longest backoff. */
const STALL_MS = 60_000;
const MAX_COMMAND_RUNS = 5;

export interface RunOptions {
  readonly program: string;
  /** Absent for the clean run. */
  readonly perturbed?: { readonly case: Case; readonly clean: history.Tally; readonly mayStartEarly: boolean };
}

/** Ends a run whose violation has been noted. */
class Violated extends Error {}

export class CaseRun {
  readonly world: World;
  readonly points: Points;
  readonly sidesRead = new Set<Side>();
  readonly perturbation: Perturbation | undefined;
  tally: history.Tally = new Map();
  hasStartedEarly = false;
  private readonly books = new Books();
  private readonly programs: Programs;
  private readonly running = new Map<string, Instance>();
  private readonly interruptions: (() => Promise<void>)[] = [];
  private readonly cleanUps: (() => unknown)[] = [];
  private readonly inFlight = new Set<ProxiedRequest>();
  /** Creates and deletes that the manual allows beyond those of the clean run. */
  private readonly exempt: string[] = [];
  private activeAtMs = 0;
  /** -1 while the programs start. */
  private stepIndex = -1;
  private lastActIndex = -1;
  private command: { instance?: Instance; runs: number } | undefined;

  constructor(
    private readonly worker: Worker,
    private readonly scenario: Scenario,
    private readonly options: RunOptions,
  ) {
    const { host, virtual, proxies } = worker.stage;
    this.points = new Points(scenario);
    this.programs = new Programs(worker.stage, options.program, scenario.usesProcesses ?? false);
    this.world = {
      host,
      virtual,
      proxies,
      notes: {},
      start: async (name) => this.start(name),
      stop: async (name) => this.stop(name),
      hasCaughtUp: (name) => this.running.get(name)?.output.includes('"caught up"') === true,
      skipTime: async (name) => this.programs.skipTime(this.running.get(name)!),
      output: () => this.programs.output,
      onEnd: (cleanUp) => void this.cleanUps.push(cleanUp),
    };
    this.perturbation = options.perturbed?.case.perturb(this);
  }

  get violations(): string[] {
    return this.books.violations;
  }

  async play(): Promise<void> {
    for (const side of SIDES)
      this.world.proxies[side].intercept({
        onRequest: async (request) => this.onRequest(side, request),
        onServed: (request) => this.inFlight.delete(request) && this.noteActivity(),
        onEvent: (watch, event) => this.onEvent(side, watch, event),
      });
    try {
      await this.playSteps();
      await this.checkEnd();
    } catch (error) {
      if (!(error instanceof Violated)) this.violations.push(`the scenario failed: ${(error as Error).stack}`);
    } finally {
      const ended = this.programs.end();
      for (const side of SIDES) this.world.proxies[side].heal();
      await ended;
      await within(PATIENCE_MS, () => this.inFlight.size === 0);
      for (const cleanUp of this.cleanUps) await cleanUp();
    }
  }

  trace(text: string): void {
    this.worker.stage.trace(text);
  }

  /** Reads a path as the administrator. */
  async read(side: Side, path: string): Promise<any> {
    return this.worker.read(side, path);
  }

  /** Has the steps wait for this, so that it never runs at the same time as one of them. */
  interrupt(interruption: () => Promise<void>): void {
    this.interruptions.push(interruption);
  }

  /** Kills a program now. It starts again once the world has gone on without it. */
  crash(instance: Instance): void {
    this.trace(`${instance.id} is killed`);
    this.programs.kill(instance);
    this.interrupt(async () => {
      await instance.exited;
      await this.lull();
      const exposed = await history.copiesNotHandedOver(this.world);
      await this.goOnUnseen();
      for (const copy of exposed) {
        if (await this.world.host.read(copy)) continue;
        this.books.spent.delete(sourceUidOf(copy));
        for (const verb of ['create', 'delete'])
          this.exempt.push(describe(this.scenario, 'host', { verb, resource: 'pods', ...copy.metadata }));
      }
      if (this.running.get(instance.name) !== instance) return;
      this.running.delete(instance.name);
      await this.start(instance.name);
    });
  }

  /** While a program is down or blind, the controllers do their work, and the next step starts if it can. */
  async goOnUnseen(): Promise<void> {
    await this.tendUntilStill();
    const next = this.scenario.steps[this.stepIndex + 1];
    if (!this.options.perturbed?.mayStartEarly || !(await next?.canStartEarly?.(this.world))) return;
    this.hasStartedEarly = true;
    await this.act(this.stepIndex + 1);
    await this.tendUntilStill();
  }

  /** Runs the step's command once more, if it has one. The result says whether that run has ended. */
  repeatCommand(): () => boolean {
    if (!this.step?.command) return () => true;
    const command = (this.command = { runs: 0 } as NonNullable<typeof this.command>);
    const started = this.runCommand();
    this.interrupt(async () => started);
    return () => command.instance?.status !== undefined;
  }

  async lull(limitMs = LULL_LIMIT_MS, pauseMs = LULL_MS): Promise<void> {
    this.noteActivity();
    await within(limitMs, () => this.inFlight.size === 0 && performance.now() - this.activeAtMs > pauseMs);
  }

  private get step(): ScenarioStep | undefined {
    return this.scenario.steps[this.stepIndex];
  }

  private noteActivity(): void {
    this.activeAtMs = performance.now();
  }

  private async onRequest(side: Side, request: ProxiedRequest): Promise<Fault | undefined> {
    const sender = this.programs.senderOf(request);
    if (!sender || sender.isKilled) return { reset: true };
    if (isLease(request)) return undefined;
    this.inFlight.add(request);
    if (!request.write || history.isReview(request)) {
      if (request.resource && request.method === 'GET') this.sidesRead.add(side);
      return this.perturbation?.onRequest?.(side, request);
    }
    await this.checkWrite(side, request, sender);
    const fault = await this.perturbation?.onWrite?.(this.points.nameOfWrite(side, request), sender);
    if (this.programs.senderOf(request)?.isKilled) return { reset: true };
    const after = () => {
      if (request.answered! < 300) this.points.addWrite(side, request);
      return fault?.after?.(request);
    };
    return { ...fault, after };
  }

  private onEvent(side: Side, watch: ProxiedRequest, event: any): void {
    if (isLease(watch) || ['BOOKMARK', 'ERROR'].includes(event.type)) return;
    if (this.programs.senderOf(watch)?.isKilled !== false) return;
    this.noteActivity();
    const name = this.points.addEvent(side, watch, event);
    this.trace(`    event: ${name}`);
    this.perturbation?.onEvent?.(name, side, watch, event);
  }

  private async checkWrite(side: Side, request: ProxiedRequest, sender: Instance): Promise<void> {
    const { world, scenario, programs } = this;
    const what = describe(scenario, side, request);
    const leaseWrites = world.proxies.host.requests(
      (one) =>
        isLease(one) &&
        one.write &&
        one.verb !== 'delete' &&
        (one.answered ?? 500) < 300 &&
        programs.senderOf(one) === sender,
    );
    const holder = await history.otherHolderOf(world.host, leaseWrites);
    if (holder) this.violations.push(`write past the Lease: ${what} was sent while ${holder} held it`);
    if (request.verb !== 'delete') return;
    // A teardown is told to delete the copies of sources that live.
    const isChecked = !['teardown', 'operator'].includes(sender.args[0]!);
    const neededBy = side === 'host' ? history.neededOnHost : history.neededInVirtual;
    const user =
      (await scenario.neededBy?.(world, side, request)) ?? (isChecked ? await neededBy(world, request) : undefined);
    if (user) this.violations.push(`deleted while needed: ${what}, by ${user}`);
  }

  private async start(name: string): Promise<void> {
    if (this.running.has(name)) return;
    const instance = await this.programs.start(name, this.scenario.programs![name]!, this.world);
    this.running.set(name, instance);
  }

  private async stop(name: string): Promise<void> {
    const instance = this.running.get(name);
    this.running.delete(name);
    instance?.signal('SIGTERM');
    await instance?.exited;
  }

  private async act(index: number): Promise<void> {
    if (this.lastActIndex >= index) return;
    this.lastActIndex = index;
    const step = this.scenario.steps[index]!;
    this.trace(`STEP ${step.name}`);
    await step.act?.(this.world);
  }

  private async runCommand(): Promise<void> {
    const command = this.command!;
    command.runs++;
    command.instance = await this.programs.start('the command', this.step!.command!, this.world);
  }

  /** Runs the step's command until it has succeeded, and says whether it has. */
  private async tendCommand(): Promise<boolean> {
    if (!this.command) return true;
    const { instance, runs } = this.command;
    if (instance && instance.status === undefined) return false;
    if (instance?.status === 0 && !instance.isKilled) return true;
    if (runs >= (this.perturbation?.hasHit ? MAX_COMMAND_RUNS : 1))
      this.violations.push(`the command of "${this.step?.name}" ended with status ${instance?.status}`);
    else await this.runCommand();
    return false;
  }

  private async tend(): Promise<boolean> {
    const { world, books, worker } = this;
    const scene = { stage: worker.stage, books };
    const tendEach = async (
      resource: string,
      isTended: (object: any) => unknown,
      one: (object: any) => Promise<boolean>,
    ) =>
      Promise.all(
        (await world.host.list(resource)).filter(isTended).map(async (object) => one(object).catch(wasRaced)),
      );
    const isNew = ({ metadata }: any) => metadata.deletionTimestamp ?? !worker.namespaces.has(metadata.name);
    const results = await Promise.all([
      tendEach('pods', sourceUidOf, async (pod) => tendPod(scene, pod)),
      tendEach('persistentvolumeclaims', sourceUidOf, async (claim) => tendClaim(scene, claim)),
      tendEach('namespaces', isNew, async (namespace) => tendNamespace(world.host, namespace)),
      this.scenario.tend?.(world).catch(wasRaced),
    ]);
    return results.flat().includes(true);
  }

  private async tendUntilStill(): Promise<void> {
    do await this.lull();
    while (await this.tend());
  }

  /** A brake is right only after an older view, and only if it was reported. The operator then releases it. */
  private async releaseBrakes(): Promise<boolean> {
    const tenants = await history.brakedTenants(this.world.host);
    for (const tenant of tenants) {
      if (!this.perturbation?.maySetBrake) this.violations.push(`needless brake: that of ${tenant}`);
      if (!(await history.reportsOf(this.world)).some((line) => line.startsWith('BrakeSet: ')))
        this.violations.push(`problem not reported: the brake of ${tenant}`);
      const syncers = [...this.running.values()].filter(({ args }) => args[0] === 'run');
      const programs = syncers.map(({ name }) => this.scenario.programs![name]!);
      for (const program of programs.length > 0 ? programs : [this.step!.command!]) {
        const resume: typeof program = async (...given) => {
          const args = await program(...given);
          return ['resume', '-c', args[args.indexOf('-c') + 1]!, '--tenant', tenant, '--yes'];
        };
        if ((await (await this.programs.start('resume', resume, this.world)).exited) === 0) break;
      }
    }
    return tenants.length > 0;
  }

  /** Keeps the world going until nothing is missing, and the programs and the controllers have paused. */
  private async waitFor(missing: () => string[] | Promise<string[]>): Promise<void> {
    const startedAtMs = performance.now();
    let progress = { count: this.points.all.length, atMs: startedAtMs };
    let found = ['the programs never paused'];
    for (let idleCount = 0; this.violations.length === 0;) {
      await this.interruptions.shift()?.();
      const isCommandDone = await this.tendCommand();
      await this.lull();
      for (const { name, status, isKilled } of this.running.values())
        if (status !== undefined && !isKilled) this.violations.push(`${name} ended by itself, with status ${status}`);
      const nowMs = performance.now();
      if (this.points.all.length > progress.count) progress = { count: this.points.all.length, atMs: nowMs };
      if (nowMs - progress.atMs > STALL_MS || nowMs - startedAtMs > PATIENCE_MS) this.violations.push(...found);
      if (this.interruptions.length > 0 || (await this.tend())) continue;
      if (this.perturbation?.maySetBrake && this.perturbation.hasHit && (await this.releaseBrakes())) continue;
      found = isCommandDone ? await missing() : [`the command of "${this.step?.name}" does not end`];
      if (found.length + this.interruptions.length + this.violations.length === 0) return;
      await sleep(Math.min(20 * idleCount++, 400));
    }
    throw new Violated();
  }

  private async playSteps(): Promise<void> {
    const { scenario, world } = this;
    await scenario.setUp?.(world);
    for (const name of Object.keys(scenario.programs ?? {})) await this.start(name);
    const isStarting = ({ args, name }: Instance) => args[0] === 'run' && !world.hasCaughtUp(name);
    await this.waitFor(() => ([...this.running.values()].some(isStarting) ? ['a program does not catch up'] : []));
    for (const [index, step] of scenario.steps.entries()) {
      this.stepIndex = this.points.stepIndex = index;
      await this.act(index);
      this.command = step.command && { runs: 0 };
      const isDone = async () => this.lastActIndex > index || step.isDone(world).catch(() => false);
      const missing = async () => ((await isDone()) ? [] : [`step not done: ${step.name}`]);
      await this.waitFor(missing);
      const { length } = this.points.all;
      if (!(await this.perturbation?.onStepDone?.())) continue;
      await this.waitFor(missing);
      const writes = this.points.all.slice(length).filter(({ is }) => is === 'write');
      this.exempt.push(...history.revivalsIn(writes.map(({ name }) => name)));
    }
  }

  private async checkEnd(): Promise<void> {
    const { scenario, world } = this;
    await this.waitFor(async () => {
      const { unreported, shown } = await history.checkReports(scenario, world);
      this.violations.push(...shown);
      return [...(await scenario.check(world)), ...unreported];
    });
    if (!this.perturbation?.maySetBrake) await this.releaseBrakes();
    const tally = new Map(await history.tallyOf(scenario, world));
    if (this.hasStartedEarly) this.exempt.push(...(scenario.extraWritesAfterEarlyStart?.(world) ?? []));
    for (const what of this.exempt) if (tally.has(what)) tally.set(what, tally.get(what)! - 1);
    this.tally = tally;
    const clean = this.options.perturbed?.clean;
    if (clean) this.violations.push(...history.compareTallies(clean, tally, this.hasStartedEarly));
  }
}
