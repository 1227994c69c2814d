import { CRDS } from '../../converge/site.js';
import { listAt, objectAt, own, textAt, type JsonObject } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import type { MirroredKind } from '../kind.js';
import { withoutApplyNotes } from '../translate.js';

/** A host's CRD as the tenant gets it. The tenant's server cannot call the host's conversion webhook. */
export function shownCrd(crd: KubeObject): KubeObject {
  const { conversion, ...spec } = objectAt(crd, 'spec');
  const versions = listAt(spec, 'versions').filter(
    (version) => textAt(conversion, 'strategy') !== 'Webhook' || own(version, 'storage') === true,
  );
  const annotations = Object.entries(withoutApplyNotes(crd.metadata.annotations)).filter(
    ([key]) => !key.startsWith('cert-manager.io/inject-'),
  );
  return {
    ...crd,
    metadata: { ...crd.metadata, annotations: Object.fromEntries(annotations) },
    spec: { ...spec, versions } satisfies JsonObject,
  };
}

/** A CRD that the tenant has installed itself is left to it. */
export const definitions: MirroredKind = { resource: CRDS, translate: shownCrd, unmarked: 'stays' };
