import { allocatedValuesOf } from '../../../mirror/kinds/services/service-fields.js';
import { hasAddress } from '../../../gateway/allocation.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import { isControlPlaneService } from '../../../mirror/kinds/services/services.js';
import { SERVICES } from '../../../mirror/resources.js';
import type { Part } from '../format.js';
import { planClaims, prepareClaim, type ClaimsPlan } from './host-claims.js';
import { createHostNamespaces, planHostNamespaces, type NamespacePlan } from './host-namespaces.js';
import { prepareServices, type ServicesPlan } from './host-services.js';
import type { HostContext } from './host-writes.js';
import type { PreparedHost, RestoreInput, ServiceAddresses } from './input.js';
import { isSelected, listCopies, readTarget, syncSpecFor, type RestoreTarget } from './target.js';

export interface HostPlan {
  readonly namespaces: ReadonlyMap<string, NamespacePlan>;
  readonly claims: ClaimsPlan;
  /** Undefined if Services are not mirrored. */
  readonly services: ServicesPlan | undefined;
}

/** Plans the host's namespaces, PVCs and Services. It only reads, and throws if the snapshot cannot be restored. */
export async function planHost(target: RestoreTarget, restore: RestoreInput): Promise<HostPlan> {
  const { manifest, index, isClone } = restore;
  const syncSpec = syncSpecFor(target, SERVICES);
  const all = [...index.services.values()].filter((service) => !isControlPlaneService(service));
  const selected = all.filter((service) => syncSpec && isSelected(syncSpec, service));
  const namespaceOf = ({ metadata }: KubeObject): string => metadata.namespace ?? '';
  const namespaces = await planHostNamespaces(target, restore, [
    ...manifest.volumes.map(({ namespace }) => namespace),
    ...selected.filter(hasAddress).map(namespaceOf),
  ]);
  for (const volume of manifest.volumes) {
    const plan = namespaces.get(volume.namespace);
    if (plan?.is === 'refused')
      throw new Error(
        `the PVC ${keyOf(volume)} cannot be restored, as its namespace gets none on the host: ${plan.reason}`,
      );
  }
  const mirrored = new Set(selected.filter((service) => namespaces.get(namespaceOf(service))?.is !== 'refused'));
  const services = syncSpec && {
    syncSpec,
    services: [...mirrored],
    copies: await listCopies(target, syncSpec),
    takenValues: new Set(all.filter((service) => !mirrored.has(service)).flatMap(allocatedValuesOf)),
    prefersOldValues: !isClone,
  };
  return { namespaces, claims: await planClaims(target, restore), services };
}

/** Call it while the syncer is stopped. A second call finds what the first has made, and sends no write. */
export async function prepareHost(ctx: HostContext, restore: RestoreInput): Promise<PreparedHost> {
  const target = await readTarget(ctx);
  let plan = await planHost(target, restore);
  await createHostNamespaces(ctx, plan.namespaces.values());
  // The copies in a namespace that was terminating are gone now.
  if ([...plan.namespaces.values()].some((one) => one.is === 'missing' && one.terminating))
    plan = await planHost(target, restore);
  const addresses = plan.services ? await prepareServices(ctx, plan.services) : new Map<string, ServiceAddresses>();
  const claimCopies = new Map(plan.claims.copies);
  const volumes: { claim: KubeObject; part: Part }[] = [];
  for (const volumePlan of plan.claims.volumes) {
    const claim = await prepareClaim(ctx, volumePlan);
    claimCopies.set(keyOf(volumePlan.volume), claim);
    volumes.push({ claim, part: volumePlan.volume.part });
  }
  return { volumes, tenant: target.tenant.name, addresses, claimCopies };
}
