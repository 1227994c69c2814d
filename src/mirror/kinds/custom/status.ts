import { normalize } from '../../../compare/normalize.js';
import { shapeFromCrd } from '../../../compare/shape.js';
import { at, listAt, textAt, type Json } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { withGenerationsOf, statusWrite } from '../write-builders.js';
import type { KindSync } from '../../kind.js';
import type { SyncContext } from '../../sync-context.js';
import type { Write } from '../../write.js';

// A custom resource's status always travels from the host to the tenant's cluster. So the CRD in the tenant's cluster
// decides how it is written: through the status subresource, or as an ordinary field.

/** The CRDs of one custom resource, and the version in which its objects are mirrored. */
export interface CrdPair {
  readonly version: string;
  readonly host: KubeObject;
  /** The tenant's CRD as it is now. Undefined until it has been copied from the host. */
  readonly tenant: KubeObject | undefined;
  /** Whether vcsync keeps the tenant's CRD equal to the host's. False if the tenant installed it. */
  readonly isImported: boolean;
}

/** Replaces the host's names in a status with the tenant's. */
export type TranslateStatus = (status: Json | undefined, context: SyncContext) => Json | undefined;

function hasStatusSubresource(crd: KubeObject, version: string): boolean {
  const served = listAt(crd, 'spec', 'versions').find((one) => textAt(one, 'name') === version);
  return at(served, 'subresources', 'status') !== undefined;
}

/** Returns a function that builds the writes which put the host object's `status` on the tenant's object. */
function statusWriter(
  { version, host, tenant = host, isImported }: CrdPair,
  on: Write['on'],
): (status: Json | undefined, from: KubeObject, to: KubeObject, context: SyncContext) => Write[] {
  const target = isImported ? host : tenant;
  const usesSubresource = hasStatusSubresource(target, version);
  // The imported CRD is about to gain or lose the subresource, and a status write may come before or after that.
  const isChanging = usesSubresource !== hasStatusSubresource(tenant, version);
  // Without the subresource, the write that sets observedGeneration raises the generation by one.
  const generationLag = hasStatusSubresource(host, version) ? 0 : 1;
  const shape = usesSubresource ? undefined : shapeFromCrd(target, version);

  return (status, from, to, context) => {
    const generation = (from.metadata.generation ?? 0) - generationLag;
    // Writing a status that is an ordinary field raises the generation, so translating observedGeneration would loop.
    const wanted = usesSubresource
      ? withGenerationsOf(to, status, { ...from, metadata: { ...from.metadata, generation } })
      : status;
    // The API server prunes fields that the schema lacks. Sending them would repeat the write at every start.
    const stored = shape ? normalize({ status: wanted }, shape).status : wanted;
    if (on === 'source' && wanted && stored === undefined)
      context.problems.warn(
        'status',
        "the host's status is not shown, because this cluster's CRD has no status field; add one",
      );
    const asField: Write = { on, label: 'its status field', do: 'update', object: to, next: { ...to, status: stored } };
    const asSubresource = statusWrite(on, to, stored);
    if (isChanging) return [asField, asSubresource];
    return usesSubresource ? [asSubresource] : [{ ...asField, label: asSubresource.label }];
  };
}

/** For a custom resource under `toHost`. The tenant's own status never reaches the host. */
export function statusFromCopy(
  crds: CrdPair,
  translateStatus: TranslateStatus = (status) => status,
): Pick<KindSync, 'fields' | 'toVirtual'> {
  const write = statusWriter(crds, 'source');
  return {
    fields: { withheld: [['status']] },
    toVirtual: (source, copy, context) => write(translateStatus(copy.status, context), copy, source, context),
  };
}

/** For a custom resource under `fromHost`. Without a status subresource, the status is copied like any other field. */
export function statusFromSource(crds: CrdPair): Pick<KindSync, 'updateCopy'> {
  const { version, host, tenant = host, isImported } = crds;
  if (![tenant, isImported ? host : tenant].some((crd) => hasStatusSubresource(crd, version))) return {};
  const write = statusWriter(crds, 'copy');
  return { updateCopy: (source, copy, context) => write(source.status, source, copy, context) };
}
