import type { TenantConfig } from '../config/schema.js';
import type { Scope } from '../converge/converge.js';
import type { Cluster } from '../kube/cluster.js';
import { requireAnchor } from '../kube/namespaces.js';
import type { KubeObject, ObjectName } from '../kube/object.js';
import type { Flow } from './flow.js';

/** So many orphans are read live before the brake is set, in case a list was wrongly empty. */
const SAMPLE_SIZE = 3;

/**
 * Stops deletes and overwrites when the tenant's cluster is not the one that the copies came from: another cluster, a
 * wiped one, or one restored to a time when most of them did not exist.
 */
export class Brake {
  /** The `kube-system` namespace, whose UID is the cluster's identity. */
  anchor: KubeObject | undefined;
  /** Orphans found by the last census. */
  orphans = 0;
  /** A hold that is not recorded: the census is not complete, or this is a plan. */
  private suspicion: string | undefined;

  constructor(
    private readonly tenant: Pick<TenantConfig, 'name' | 'brake'>,
    private readonly cluster: Cluster,
    private readonly scope: Scope,
  ) {}

  /** Why the brake is set, if it is. */
  get cause(): string | undefined {
    const { identity, brake } = this.scope.record.state;
    if (this.anchor && identity !== undefined && identity !== this.anchor.metadata.uid) {
      return "the tenant's cluster is another one than before, or was wiped";
    }
    return brake?.is === 'set' ? brake.reason : this.suspicion;
  }

  /** Whether the operator's consent is in force. */
  get isReleased(): boolean {
    return this.scope.record.state.brake?.is === 'released';
  }

  /** The cause with the remedy. */
  get reason(): string | undefined {
    const { cause, tenant } = this;
    return (
      cause &&
      `${cause}; nothing is deleted or overwritten until you run: vcsync resume -c FILE --tenant ${tenant.name}`
    );
  }

  async identify(): Promise<void> {
    this.anchor = await requireAnchor(this.cluster);
  }

  /** Records the identity at a tenant's first start. */
  async enrol(): Promise<void> {
    await this.identify();
    const { record, mode } = this.scope;
    if (mode === 'plan' || (record.exists && record.state.identity !== undefined)) return;
    await record.update((draft) => {
      draft.identity ??= this.anchor?.metadata.uid;
    });
  }

  /** Counts the copies whose source went with no watch to see it go. Only flows with current caches can be counted. */
  async census(flows: readonly Flow[], isWitnessed: (key: string) => boolean): Promise<void> {
    const counted = flows.filter((flow) => flow.phase === 'watching');
    const copies = counted
      .filter(
        ({ route: { config, kind, to } }) => to.side === 'host' && config.prune && !kind.finalizer && !kind.incidental,
      )
      .flatMap((flow) => [...flow.copied()].map((name) => ({ flow, name })));
    const orphans = copies.filter(({ flow, name }) => !flow.cachedSource(name) && !isWitnessed(flow.keyOf(name)));
    const { record, mode } = this.scope;
    const { brake } = record.state;
    const { count, fraction } = this.tenant.brake;
    const allowed = Math.max(count, fraction * copies.length, brake?.is === 'released' ? brake.orphans : 0);
    const reason = `${orphans.length} of ${copies.length} copies have lost their source, as after a restore`;
    this.orphans = orphans.length;
    this.suspicion = orphans.length > allowed ? reason : undefined;
    if (mode === 'plan' || counted.length < flows.length) return;
    if (this.suspicion === undefined) {
      if (orphans.length === 0 && brake?.is === 'released') await this.spendRelease();
    } else if (brake?.is !== 'set' && (await this.areReallyGone(orphans.slice(0, SAMPLE_SIZE)))) {
      await record.update((draft) => {
        draft.brake = { is: 'set', reason };
      });
    }
  }

  /** Consent covers the orphans that the operator saw. Once they are gone, it must not cover the next lot. */
  private async spendRelease(): Promise<void> {
    await this.scope.record.update((draft) => {
      if (draft.brake?.is === 'released') delete draft.brake;
    });
  }

  private async areReallyGone(sample: readonly { flow: Flow; name: ObjectName }[]): Promise<boolean> {
    for (const { flow, name } of sample) {
      if (!(await flow.readSource(name))) continue;
      flow.sources?.relist();
      throw new Error(
        `a list of ${flow.route.kind.resource.plural} in ${this.cluster.label} missed objects that exist; nothing is deleted`,
      );
    }
    return true;
  }

  /** Accepts the cluster as it was last seen, with the orphans that were counted. */
  async release(): Promise<void> {
    const { anchor, orphans } = this;
    await this.scope.record.update((draft) => {
      draft.identity = anchor?.metadata.uid;
      if (orphans > 0) draft.brake = { is: 'released', orphans };
      else delete draft.brake;
    });
  }
}
