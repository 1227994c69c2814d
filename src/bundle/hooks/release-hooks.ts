import type { HookProgress, HookRelease } from '../../converge/record/runs.js';
import { splitTargetKey } from '../../converge/target.js';
import { NAMESPACES } from '../../kube/namespaces.js';
import { nameOfKey, resourceName } from '../../kube/object.js';
import { isCrd, type ResolvedManifest } from '../apply/resolve-manifests.js';
import { createMissing } from '../apply/run.js';
import type { BundleRun } from '../bundle.js';
import type { ChartHooks, HookAction } from './chart-hooks.js';
import { waitForCompletion } from './hook-object.js';
import { deleteLeftovers, hookObjectAt } from './leftovers.js';
import { HookPhaseRun, type HookRetry } from './phase-run.js';
import { editProgress, progressOf } from './progress.js';

/** One revision of a chart with one set of values. Each of its hooks runs once. */
export interface Release {
  readonly id: string;
  /** Undefined if the bundle does not run hooks. */
  readonly action: HookAction | undefined;
  /** The namespace of the hooks that name none. */
  readonly namespace: string;
  readonly hooks: ChartHooks;
  readonly manifests: readonly ResolvedManifest[];
}

/** Runs or plans the hooks of a release, before and after its manifests are applied. */
export class ReleaseHooks {
  constructor(
    private readonly run: BundleRun,
    private readonly release: Release,
    private readonly retry: HookRetry,
  ) {}

  /** Returns whether the manifests may be applied. */
  async beforeManifests(): Promise<boolean> {
    const { id, action, hooks } = this.release;
    if (!action) return true;
    if (!this.isPlan && !this.recorded) await this.begin({ id, action, stage: 'pre', attempts: [], finished: [] });
    if ((this.recorded?.stage ?? 'pre') !== 'pre') return true;
    if (!this.isPlan && hooks.pre.length > 0 && !(await createMissing(this.run, this.prerequisites))) return false;
    return this.runStage('pre', action);
  }

  /** Call this only if every manifest has been applied. */
  async afterManifests(): Promise<void> {
    const { action } = this.release;
    if (action && this.recorded?.stage !== 'done' && !(await this.runStage('post', action))) return;
    if (!action && this.run.context.record.state.runs?.hooks) {
      const isFinished = this.recorded?.stage === 'done';
      await this.edit((progress) => {
        progress.isInstalled = true;
        if (!isFinished) delete progress.release;
      });
    }
    await deleteLeftovers(this.run, this.leftovers);
  }

  private get isPlan(): boolean {
    return this.run.context.mode === 'plan';
  }

  private get progress(): HookProgress {
    return progressOf(this.run.context.record.state);
  }

  private get recorded(): HookRelease | undefined {
    const { release } = this.progress;
    return release?.id === this.release.id ? release : undefined;
  }

  /** What must exist before the first hook: the CRDs of the chart's `crds/` folders, and the hooks' Namespaces. */
  private get prerequisites(): ResolvedManifest[] {
    const { hooks, manifests, namespace } = this.release;
    const namespaces = new Set([namespace, ...hooks.pre.map(({ name }) => name.namespace)]);
    return manifests.filter(({ object, resource, name, positionOf }) =>
      isCrd(object)
        ? /^[^/]+(\/charts\/[^/]+)*\/crds\//.test(positionOf([]).file)
        : resourceName(resource) === NAMESPACES.plural && namespaces.has(name.name),
    );
  }

  /** The keys of the objects that earlier releases wrote as hooks, and that the chart no longer has. */
  private get leftovers(): string[] {
    const { hooks, manifests, namespace } = this.release;
    const inUse = new Set([...manifests.map(({ key }) => key), ...(this.recorded?.finished ?? [])]);
    return Object.entries(this.progress.objects).flatMap(([key, { kind }]) => {
      const name = nameOfKey(splitTargetKey(key).objectKey);
      const isInChart = hooks.found.some(
        (hook) =>
          hook.kind === kind &&
          hook.name === name.name &&
          (name.namespace === undefined || name.namespace === (hook.namespace ?? namespace)),
      );
      return isInChart || inUse.has(key) ? [] : [key];
    });
  }

  private async edit(edit: (progress: HookProgress) => void): Promise<void> {
    if (!this.isPlan) await editProgress(this.run.context.record, edit);
  }

  /** Waits for a hook that the last release left running, so that two migrations do not run at once. */
  private async begin(release: HookRelease): Promise<void> {
    for (const attempt of this.progress.release?.attempts ?? []) {
      const mayRun =
        (attempt.state === 'starting' || attempt.state === 'running') && /^(Job|Pod) /.test(attempt.origin);
      const object = mayRun ? await hookObjectAt(this.run, attempt.key) : undefined;
      if (object) await waitForCompletion(this.run, object, attempt);
    }
    const temporary = this.leftovers.filter((key) => this.progress.objects[key]?.isTemporary);
    await deleteLeftovers(this.run, temporary);
    await this.edit((progress) => (progress.release = release));
  }

  private async runStage(stage: 'pre' | 'post', action: HookAction): Promise<boolean> {
    const { hooks } = this.release;
    const attempts = this.recorded?.stage === stage ? this.recorded.attempts : [];
    if (!(await new HookPhaseRun(this.run, `${stage}-${action}`, hooks[stage], attempts, this.retry).runAll()))
      return false;
    const isDone = stage === 'post' || hooks.post.length === 0;
    await this.edit((progress) => {
      const { release } = progress;
      if (release?.id !== this.release.id) return;
      const finished = [...new Set([...release.finished, ...release.attempts.map(({ key }) => key)])];
      progress.release = { ...release, stage: isDone ? 'done' : 'post', attempts: [], finished };
      progress.isInstalled ||= isDone;
    });
    return true;
  }
}
