import { randomUUID } from 'node:crypto';
import { commandHint } from '../../config/command-hint.js';
import { problem } from '../../converge/decide/problems.js';
import { unchangedOutcome, type ObjectChange, type Outcome } from '../../converge/outcome.js';
import type { HookAttempt } from '../../converge/record/runs.js';
import { recordProblems } from '../../converge/report/reporter.js';
import { textAt } from '../../json/value.js';
import { waitForCrd } from '../apply/custom-resources.js';
import { isCrd, type ResolvedManifest } from '../apply/resolve-manifests.js';
import { RunResults } from '../apply/results.js';
import { isBlockedOrFailed, waitUntilReady } from '../apply/waiting.js';
import type { BundleRun } from '../bundle.js';
import type { HookPhase } from '../manifest/helm-hook.js';
import { hookTypesOf } from './chart-hooks.js';
import { hasDeletePolicy, runsToCompletion } from './hook.js';
import {
  deleteHookObject,
  isRecreated,
  objectOfAttempt,
  obstacleOf,
  readAttempt,
  readLive,
  restoreTtl,
  waitForCompletion,
  writeHook,
} from './hook-object.js';
import { trackHookObject } from './leftovers.js';
import { editProgress, originOf, pairAttempts } from './progress.js';

const MAX_CAUSE_LENGTH = 600;

/** What lets a failed hook run again within one release. */
export interface HookRetry {
  /** The number of `vcsync trigger` requests so far. Each new request allows one more attempt. */
  readonly asked: number;
  /** Set by `sync --retry`. */
  readonly isForced: boolean;
}

/**
 * Runs or plans the hooks of one phase, one at a time. Each step is in the record before the next one starts, so a new
 * process goes on where the last one stopped.
 */
export class HookPhaseRun {
  private readonly attempts: Map<ResolvedManifest, HookAttempt>;
  private readonly results: RunResults;

  constructor(
    private readonly run: BundleRun,
    private readonly phase: HookPhase,
    private readonly hooks: readonly ResolvedManifest[],
    recorded: readonly HookAttempt[],
    private readonly retry: HookRetry,
  ) {
    this.attempts = pairAttempts(hooks, recorded);
    this.results = new RunResults(run);
  }

  /** Returns whether every hook has succeeded. In a plan, it returns whether every hook could be started. */
  async runAll(): Promise<boolean> {
    const isPlan = this.run.context.mode === 'plan';
    // Hooks that were started are checked first, so that no other hook is written while one of them has failed.
    const isStarted = (hook: ResolvedManifest): boolean => {
      const attempt = this.attempts.get(hook);
      return attempt !== undefined && attempt.state !== 'starting' && !this.isRetried(attempt);
    };
    for (const hook of [...this.hooks.filter(isStarted), ...this.hooks.filter((one) => !isStarted(one))]) {
      if (this.attempts.get(hook)?.state === 'succeeded') continue;
      await this.results.runAll([hook], async () => (isPlan ? this.plan(hook) : this.execute(hook)));
      if (!this.results.allSucceeded) break;
    }
    if (isPlan) return this.results.allSucceeded;
    const hasSucceeded = this.results.allSucceeded;
    for (const hook of this.hooks.toReversed())
      await this.results.runAll([hook], async () => this.cleanUp(hook, hasSucceeded));
    return this.results.allSucceeded;
  }

  private isRetried({ state, asked }: HookAttempt): boolean {
    return (state === 'failed' || state === 'timedOut') && (this.retry.isForced || this.retry.asked > asked);
  }

  private changeOf(hook: ResolvedManifest, action: ObjectChange['action']): ObjectChange {
    // A report has one entry for each object, so that entry names both phases of a hook that runs twice.
    const phases = hookTypesOf(hook).filter((type) => type.endsWith(this.phase.replace(/^\w+/, '')));
    const what = `a ${phases.join(' and ')} hook`;
    const strategy = action === 'replace' ? { strategy: 'recreate' as const } : {};
    return { action, ...strategy, fields: [], reason: `it is ${what}`, consequences: [`it runs as ${what}`] };
  }

  private failureOf(hook: ResolvedManifest, attempt: HookAttempt): Outcome {
    const { cause = '', state } = attempt;
    const trigger = commandHint('trigger', this.run.bundle.tenant ?? '', '--bundle', this.run.bundle.id.name);
    const message =
      state === 'timedOut'
        ? `the ${this.phase} hook did not finish within the bundle's timeout: ${cause}; the run goes on when it finishes`
        : `the ${this.phase} hook failed: ${cause}; it runs again for a new revision, or after: ${trigger}`;
    return unchangedOutcome(objectOfAttempt(hook, attempt).name.name, [problem('stuck', attempt.id, [], message)]);
  }

  private async plan(hook: ResolvedManifest): Promise<Outcome> {
    const attempt = this.attempts.get(hook);
    if (attempt?.state === 'failed' && !this.isRetried(attempt)) return this.failureOf(hook, attempt);
    if (attempt?.state === 'running' || attempt?.state === 'timedOut') {
      const completion = await waitForCompletion(this.run, hook, attempt, 0);
      if (completion.is === 'ready') return unchangedOutcome(hook.name.name);
      if (completion.is === 'failed')
        return this.failureOf(hook, { ...attempt, state: 'failed', cause: completion.reason });
      if (attempt.state === 'timedOut') return this.failureOf(hook, attempt);
      return { ...unchangedOutcome(hook.name.name), waiting: `the ${this.phase} hook is running` };
    }
    const live = await readLive(this.run, hook);
    const obstacle = live && attempt?.state !== 'starting' && obstacleOf(this.run, hook, live);
    if (obstacle) return unchangedOutcome(hook.name.name, [obstacle]);
    const change = this.changeOf(hook, !live ? 'create' : isRecreated(hook) ? 'replace' : 'patch');
    return { ...unchangedOutcome(hook.name.name), change };
  }

  private async execute(hook: ResolvedManifest): Promise<Outcome> {
    let attempt = this.attempts.get(hook);
    const isRetried = attempt !== undefined && this.isRetried(attempt);
    if (attempt?.state === 'running' || attempt?.state === 'timedOut') {
      // A hook that has timed out is read once and not waited for, so that a retry does not delay the bundle again.
      const hasTimedOut = attempt.state === 'timedOut';
      attempt = await this.awaitResult(hook, attempt, hasTimedOut && !isRetried ? 0 : undefined);
      if (attempt.state !== 'failed' || !isRetried) return this.outcomeOf(hook, attempt);
    }
    if (attempt?.state === 'failed' && !isRetried) return this.failureOf(hook, attempt);
    return this.start(hook, attempt);
  }

  private outcomeOf(hook: ResolvedManifest, attempt: HookAttempt): Outcome {
    return attempt.state === 'succeeded' ? unchangedOutcome(hook.name.name) : this.failureOf(hook, attempt);
  }

  private async start(hook: ResolvedManifest, earlier: HookAttempt | undefined): Promise<Outcome> {
    const { run } = this;
    const isInterrupted = earlier?.state === 'starting';
    let attempt = earlier;
    let change: ObjectChange | undefined;
    let live = isInterrupted ? await readAttempt(run, hook, earlier) : undefined;
    if (!attempt || !live) {
      const existing = await readLive(run, hook);
      const obstacle = existing && obstacleOf(run, hook, existing);
      if (obstacle) {
        const newProblems = await recordProblems(hook.key, [obstacle], run.context, existing);
        return { ...unchangedOutcome(hook.name.name, [obstacle]), newProblems };
      }
      const id = isInterrupted ? earlier.id : randomUUID();
      attempt = { id, key: hook.key, origin: originOf(hook), state: 'starting', asked: this.retry.asked };
      await this.store(hook, attempt);
      if (hook.resource.group.includes('.')) await waitForCrd(run, hook, false);
      const written = await writeHook(run, hook, id, existing);
      if (isBlockedOrFailed(written)) return written;
      const action = written.change?.action === 'patch' ? 'patch' : existing ? 'replace' : 'create';
      [live, change] = [written.live, this.changeOf(hook, action)];
    }
    const started = { ...unchangedOutcome(hook.name.name), live, change };
    if (runsToCompletion(hook.resource)) {
      const running = await this.store(hook, { ...attempt, state: 'running' });
      return { ...this.outcomeOf(hook, await this.awaitResult(hook, running)), change };
    }
    if (isCrd(hook.object)) run.bundle.client.forgetShapes(textAt(hook.object, 'spec', 'group'));
    const outcome = isCrd(hook.object) ? await waitUntilReady(run, hook, started) : started;
    if (!isBlockedOrFailed(outcome)) await this.store(hook, { ...attempt, state: 'succeeded' });
    return outcome;
  }

  private async awaitResult(hook: ResolvedManifest, attempt: HookAttempt, timeoutMs?: number): Promise<HookAttempt> {
    const completion = await waitForCompletion(this.run, hook, attempt, timeoutMs);
    const { cause: earlierCause, ...rest } = { ...attempt, asked: this.retry.asked };
    if (completion.is === 'ready') return this.store(hook, { ...rest, state: 'succeeded' });
    const cause = completion.reason.slice(0, MAX_CAUSE_LENGTH);
    if (completion.is === 'failed') return this.store(hook, { ...rest, state: 'failed', cause });
    return this.store(hook, { ...rest, state: 'timedOut', cause: earlierCause ?? cause });
  }

  private async store(hook: ResolvedManifest, attempt: HookAttempt): Promise<HookAttempt> {
    const replacedId = this.attempts.get(hook)?.id;
    await editProgress(this.run.context.record, (progress) => {
      const { release } = progress;
      if (!release) throw new Error("another process has changed the bundle's hooks");
      // Each render gives a hook with a random name a new attempt, so the attempts of earlier renders are dropped.
      const currentIds = new Set([attempt, ...this.attempts.values()].map(({ id }) => id));
      if (attempt.state === 'starting') release.attempts = release.attempts.filter(({ id }) => currentIds.has(id));
      const index = release.attempts.findIndex(({ id }) => id === replacedId || id === attempt.id);
      release.attempts[index < 0 ? release.attempts.length : index] = attempt;
      if (attempt.state === 'starting') trackHookObject(progress, hook);
    });
    this.attempts.set(hook, attempt);
    return attempt;
  }

  /**
   * Applies the delete policy of a hook that has ended. `hook-succeeded` waits for the whole phase, because a later Job
   * may need the object. Returns an outcome only if the delete has failed.
   */
  private async cleanUp(hook: ResolvedManifest, hasPhaseSucceeded: boolean): Promise<Outcome | undefined> {
    const attempt = this.attempts.get(hook);
    if (attempt?.state !== 'succeeded' && attempt?.state !== 'failed') return undefined;
    const live = await readAttempt(this.run, hook, attempt);
    if (!live || live.metadata.deletionTimestamp) return undefined;
    const isDeleted =
      attempt.state === 'failed'
        ? hasDeletePolicy(hook, 'hook-failed')
        : hasPhaseSucceeded && hasDeletePolicy(hook, 'hook-succeeded');
    if (!isDeleted) {
      await restoreTtl(this.run, hook, live);
      return undefined;
    }
    const outcome = await deleteHookObject(this.run, objectOfAttempt(hook, attempt));
    return isBlockedOrFailed(outcome) ? outcome : undefined;
  }
}
