import type { RulesConfig } from '../config/schema.js';
import type { ConvergeContext } from '../converge/converge.js';
import type { Observer } from '../converge/entry.js';
import type { ClusterClient } from '../converge/cluster-client.js';
import type { ConvergePolicy, Target } from '../converge/target.js';
import type { KubeObject } from '../kube/object.js';
import type { IgnoreRules } from './apply/ignore-rules.js';
import { ownerByMarks, isNamedFor, withOwnershipMarks, type BundleId } from './ownership-marks.js';
import type { ResolvedManifest } from './apply/resolve-manifests.js';

/** How one set of manifests is kept in a cluster. It says nothing of where they come from. */
export interface Bundle {
  readonly id: BundleId;
  readonly tenant?: string | undefined;
  readonly client: ClusterClient;
  readonly rules: RulesConfig;
  readonly adopt: ConvergePolicy['adopt'];
  readonly onDrift: ConvergePolicy['onDrift'];
  readonly prune: boolean;
  /** Omitted: every field of the manifests is set back, and every object is made again. */
  readonly ignoreRules?: IgnoreRules | undefined;
  /** Whether workloads roll when their ConfigMaps or Secrets change. Omitted: they do. */
  readonly rollOnConfigChange?: boolean | undefined;
  /** Whether a run lasts until every object is ready. */
  readonly wait: boolean;
  /** The longest that any one wait may last. Without it, a replace goes by its rule, and all else by the default. */
  readonly timeoutMs?: number | undefined;
}

/** What every step of one run shares. */
export interface BundleRun {
  readonly bundle: Bundle;
  readonly context: ConvergeContext;
  readonly observer: Observer;
  /** Runs a task that talks to the cluster, once there is room for it. */
  readonly limit: <T>(task: () => Promise<T>) => Promise<T>;
  /** Told what an object is waiting for, each time that it is looked at. */
  readonly onWait: (about: string, reason: string) => void;
  readonly signal: AbortSignal;
}

/** An object that the bundle has, or once had. */
export type InventoryObject = Pick<ResolvedManifest, 'key' | 'resource' | 'name'>;

/** `object` is undefined for one that should not exist. */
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
    policy: { adopt, onDrift, rules, subject, compare: { style: 'manifest', whole: [], ignored: [] } },
    ownerOf: (live) => {
      const owner = ownerByMarks(live, id, name.name);
      // A replace may delete an unmarked object that the record names, so the record's word alone must not do.
      const isUnrelated = owner.is === 'unmarked' && !(object && isNamedFor(live, name.name));
      return isUnrelated ? { is: 'foreign', owner: 'an object that the bundle never applied' } : owner;
    },
  };
}
