// What the steps of a restore pass to each other, to make the restored cluster and the host fit together.
import type { KubeObject } from '../../../kube/object.js';
import type { ClaimName, Manifest, Part, ReleaseState } from '../format.js';

/** An object, by its namespace and name in the tenant cluster. */
export interface NamespacedName {
  readonly namespace: string;
  readonly name: string;
}

export interface NameWithKind extends NamespacedName {
  readonly kind: string;
}

/** What a restore must know about the snapshot's objects before it edits any. It holds no Secret. */
export interface SnapshotIndex {
  /** The UID of the namespace `kube-system`. */
  readonly identity: string;
  /** These are by `NAMESPACE/NAME`, or by name, and lack their managed fields. */
  readonly namespaces: ReadonlyMap<string, KubeObject>;
  readonly services: ReadonlyMap<string, KubeObject>;
  readonly claims: ReadonlyMap<string, KubeObject>;
  readonly storageClasses: ReadonlyMap<string, KubeObject>;
  /** The PersistentVolumes that have the reclaim policy `Retain`. */
  readonly retainedVolumes: ReadonlySet<string>;
  /** The addresses that Pods had on the host's Pod network. */
  readonly podAddresses: ReadonlySet<string>;
  readonly unfinishedJobs: readonly NamespacedName[];
  /** The CronJobs that are not suspended. */
  readonly cronJobs: readonly NamespacedName[];
  /** The unfinished Pods that have no controller. */
  readonly barePods: readonly (NamespacedName & { readonly uid: string })[];
  /** The Ingresses, Gateways, routes and Services that ask for traffic from outside the cluster. */
  readonly trafficObjects: readonly NameWithKind[];
  /** `KIND/NAMESPACE/NAME` of each object, except Pods and Events. */
  readonly objectKeys: ReadonlySet<string>;
}

export interface RestoreInput {
  /** Stays the same when an interrupted restore is run again. New UIDs are derived from it. */
  readonly restoreId: string;
  readonly manifest: Manifest;
  readonly releaseState: ReleaseState;
  readonly index: SnapshotIndex;
  /** Whether the snapshot is from a release with another name or namespace. */
  readonly isClone: boolean;
  /** Whether a clone's Ingresses, Gateways, routes and load balancers may take traffic at once. */
  readonly takesTraffic: boolean;
}

/** What a restore would do. Every name is a name in the tenant cluster, and every list is sorted. */
export interface RestoreImpact {
  /** The PVCs whose files are replaced with those of the snapshot. */
  readonly replacedVolumes: readonly ClaimName[];
  /** The PVCs that get a new volume, with the files of the snapshot. */
  readonly createdVolumes: readonly ClaimName[];
  /** The PVCs whose copies cannot take the files. Each is deleted with its volume, and is created again. */
  readonly recreatedVolumes: readonly ClaimName[];
  /** The PVCs whose files are not in the snapshot, or are not written. `keepsFiles` is false for one that starts empty. */
  readonly unrestoredVolumes: readonly (ClaimName & { readonly reason: string; readonly keepsFiles: boolean })[];
  /** The PVCs that the snapshot lacks. Each stays on the host, and a new PVC of the same name is linked to it. */
  readonly keptVolumes: readonly ClaimName[];
  /** The objects that the snapshot lacks and whose copies will be deleted, as far as the host shows them. Pods are left out. */
  readonly deletedCopies: readonly NameWithKind[];
  /** How many Pods of the tenant are on the host. All of them are stopped. */
  readonly stoppedPodCount: number;
  /** The Jobs that were unfinished in the snapshot. They run, even if they have finished since. */
  readonly unfinishedJobs: readonly NamespacedName[];
  /** The CronJobs that may start a Job for a time that has passed since the snapshot. */
  readonly cronJobs: readonly NamespacedName[];
  /** The Pods without a controller that start again. */
  readonly restartedPods: readonly NamespacedName[];
  /** The objects of a clone that get the annotation `vcsync.io/hold-traffic`. */
  readonly heldTraffic: readonly NameWithKind[];
}

/** What the host has given to a Service. */
export interface ServiceAddresses {
  /** Empty for a headless Service. */
  readonly clusterIPs: readonly string[];
  readonly ipFamilies: readonly string[];
  /** By `PORT/PROTOCOL`. */
  readonly nodePorts: Readonly<Record<string, number>>;
  readonly healthCheckNodePort?: number;
}

export interface PreparedHost {
  /** The volumes whose files are to be restored. `claim` is the PVC on the host. */
  readonly volumes: readonly { readonly claim: KubeObject; readonly part: Part }[];
  /** The name of the tenant that is restored into. */
  readonly tenant: string;
  /** By `NAMESPACE/NAME` in the tenant cluster. */
  readonly addresses: ReadonlyMap<string, ServiceAddresses>;
  /** The PVCs on the host, by `NAMESPACE/NAME` in the tenant cluster. */
  readonly claimCopies: ReadonlyMap<string, KubeObject>;
}
