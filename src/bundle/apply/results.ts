import { formatPosition } from '../../yaml/input-error.js';
import type { ObjectOutcome } from '../../converge/observer.js';
import type { Outcome } from '../../converge/outcome.js';
import { BLOCKING_STATES } from '../../converge/decide/problems.js';
import { ApiError, explainError } from '../../kube/errors.js';
import { apiVersionOf, type KubeObject } from '../../kube/object.js';
import type { Bundle, BundleRun, InventoryObject } from '../bundle.js';
import { pathIn } from '../manifest/field-line.js';
import { describeObject, isCrd, type ResolvedManifest } from './resolve-manifests.js';
import { isBlockedOrFailed } from './waiting.js';

export function objectOutcomeOf(
  { id, tenant }: Bundle,
  object: InventoryObject | ResolvedManifest,
  outcome: Outcome,
): ObjectOutcome {
  const { resource, name } = object;
  const field = outcome.problems.find(({ state }) => BLOCKING_STATES.has(state))?.fields[0] ?? '';
  const position = 'positionOf' in object ? object.positionOf(pathIn(object.object, field)) : undefined;
  return {
    tenant,
    bundle: id.name,
    direction: 'bundle',
    apiVersion: apiVersionOf(resource),
    kind: resource.kind,
    source: { ...name, file: position?.file, line: position?.line },
    target: { ...name, name: outcome.name },
    outcome,
  };
}

/** The outcome of each object in one run. The observer receives them in the order of the manifests. */
export class RunResults {
  private readonly outcomes = new Map<string, { readonly object: InventoryObject; readonly outcome: Outcome }>();
  private readonly errored = new Set<string>();

  constructor(private readonly run: BundleRun) {}

  /** Whether no object so far has failed or is blocked. */
  get allSucceeded(): boolean {
    return this.errored.size === 0 && !this.all.some(({ outcome }) => isBlockedOrFailed(outcome));
  }

  /** The latest outcome of each object that has one. */
  get all(): { readonly object: InventoryObject; readonly outcome: Outcome }[] {
    return [...this.outcomes.values()];
  }

  /** The object as this run last read it, even if it is blocked. `trimmed` says which fields are kept. */
  live({ key }: InventoryObject): KubeObject | undefined {
    return this.outcomes.get(key)?.outcome.live;
  }

  /** Returns the object's outcome if it has been applied successfully. */
  successOf({ key }: InventoryObject): Outcome | undefined {
    const outcome = this.outcomes.get(key)?.outcome;
    return outcome && !isBlockedOrFailed(outcome) && !this.errored.has(key) ? outcome : undefined;
  }

  /**
   * Runs `work` on the objects concurrently. An API error fails only its object. Any other error, such as a lost
   * connection, is thrown after all work has ended. Work that returns no outcome is not reported.
   */
  async runAll<T extends InventoryObject | ResolvedManifest>(
    objects: readonly T[],
    work: (object: T) => Promise<Outcome | undefined>,
  ): Promise<void> {
    const { bundle, observer } = this.run;
    const settled = await Promise.allSettled(objects.map(async (object) => this.trimmed(await work(object))));
    const fatal: unknown[] = [];
    for (const [index, object] of objects.entries()) {
      const result = settled[index];
      if (result?.status === 'fulfilled' && result.value) {
        this.outcomes.set(object.key, { object, outcome: result.value });
        observer.converged(objectOutcomeOf(bundle, object, result.value));
      } else if (result?.status === 'rejected') {
        this.errored.add(object.key);
        const position = 'positionOf' in object ? `${formatPosition(object.positionOf([]))}: ` : '';
        if (concernsOneObject(result.reason))
          observer.failed(explainError(result.reason), position + describeObject(object.resource.kind, object.name));
        else fatal.push(result.reason);
      }
    }
    if (fatal.length > 0) throw fatal[0];
  }

  /**
   * Reduces the live object to its name and UID, because outcomes stay in memory until the next run. The whole object
   * is kept if a later step reads it: a CRD's schema, a Job's TTL, the content of a ConfigMap with a problem, or the
   * references that a replace waits for.
   */
  private trimmed(outcome: Outcome | undefined): Outcome | undefined {
    const live = outcome?.live;
    if (!live || isCrd(live) || live.kind === 'Job' || outcome.problems.length > 0) return outcome;
    if (Object.keys(this.run.context.record.state.replacing).length > 0) return outcome;
    const { name, namespace, uid } = live.metadata;
    return { ...outcome, live: { apiVersion: live.apiVersion, kind: live.kind, metadata: { name, namespace, uid } } };
  }
}

function concernsOneObject(error: unknown): boolean {
  return error instanceof ApiError && error.code !== 401;
}
