import type { RulesConfig } from '../config/schema.js';
import type { ConvergeContext } from '../converge/converge.js';
import type { Observer } from '../converge/observer.js';
import type { ClusterClient } from '../converge/cluster-client.js';
import type { ConvergePolicy, Target } from '../converge/target.js';
import { apiVersionOf, type KubeObject } from '../kube/object.js';
import type { IgnoreRules } from './apply/ignore-rules.js';
import { ownerByMarks, isNamedFor, withOwnershipMarks, type BundleId } from './ownership-marks.js';
import type { ResolvedManifest } from './apply/resolve-manifests.js';

/** The settings with which one set of manifests is applied. They do not depend on the source of the manifests. */
export interface Bundle {
  readonly id: BundleId;
  readonly tenant?: string | undefined;
  readonly client: ClusterClient;
  readonly rules: RulesConfig;
  readonly adopt: ConvergePolicy['adopt'];
  readonly onDrift: ConvergePolicy['onDrift'];
  readonly prune: boolean;
  /** If this is omitted, all drift is reverted and every deleted object is created again. */
  readonly ignoreRules?: IgnoreRules | undefined;
  /** Whether workloads are rolled when their ConfigMaps or Secrets change. The default is true. */
  readonly rollOnConfigChange?: boolean | undefined;
  /** Whether a run lasts until every object is ready. */
  readonly wait: boolean;
  /** The timeout of each wait. If it is omitted, a replace uses its rule's timeout and other waits use the default. */
  readonly timeoutMs?: number | undefined;
}

/** The context that all steps of one run share. */
export interface BundleRun {
  readonly bundle: Bundle;
  readonly context: ConvergeContext;
  readonly observer: Observer;
  /** Runs a task that calls the cluster, within the run's limit on concurrency. */
  readonly limit: <T>(task: () => Promise<T>) => Promise<T>;
  /** Called with the reason each time that an object is found to be waiting. */
  readonly onWait: (about: string, reason: string) => void;
  readonly signal: AbortSignal;
}

/** An object that is in the bundle's inventory, whether or not it still has a manifest. */
export type InventoryObject = Pick<ResolvedManifest, 'key' | 'resource' | 'name'>;

/** The object that gets the Events. One that does not exist is named without a UID, so `kubectl events` finds it. */
export function eventSubjectOf({ resource, name }: InventoryObject, live: KubeObject | undefined): KubeObject {
  return live ?? { apiVersion: apiVersionOf(resource), kind: resource.kind, metadata: { ...name } };
}

/** Builds the target for `converge`. Pass no `object` if the object should be deleted. */
export function targetOf(
  bundle: Bundle,
  { key, resource, name }: InventoryObject,
  object: KubeObject | undefined,
): Target {
  const { id, tenant, client, rules, adopt, onDrift } = bundle;
  const subject = { ...name, labels: object?.metadata.labels, tenant, bundle: id.name };
  return {
    key,
    client,
    resource,
    name,
    wanted: object && withOwnershipMarks(object, id),
    policy: { adopt, onDrift, rules, subject, compare: { style: 'manifest', fullyOwned: [], ignored: [] } },
    eventSubject: (live) => eventSubjectOf({ key, resource, name }, live),
    ownerOf: (live) => {
      const owner = ownerByMarks(live, id, name.name);
      // A replace may delete an unmarked object that the record names. The name must therefore fit the manifest too, so
      // that an edited record cannot get an unrelated object deleted.
      const isUnrelated = owner.is === 'unmarked' && !(object && isNamedFor(live, name.name));
      return isUnrelated ? { is: 'foreign', owner: 'an object that the bundle never applied' } : owner;
    },
  };
}
