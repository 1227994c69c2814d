import { RECORD_TYPE, SECRETS } from '../../converge/record-store.js';
import { parsePaths } from '../../json/path.js';
import { withValueAt } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { annotation, type MirroredKind } from '../kind.js';
import { CONFIG_MAPS } from '../resources.js';

/** A replicator on the host would copy the object into other namespaces, or fill it from one. */
const REPLICATION = [
  ...['replicate-from', 'replicate-to', 'replicate-to-matching'].map((key) => `replicator.v1.mittwald.de/${key}`),
  ...['reflects', 'reflection-auto-enabled'].map((key) => `reflector.v1.k8s.emberstack.com/${key}`),
  'kubed.appscode.com/sync',
].map(annotation);

/** Helm takes any object with this label for a release of the namespace, and acts on it with its user's rights. */
function disowned(copy: KubeObject): KubeObject {
  return copy.metadata.labels?.owner === 'helm' ? withValueAt(copy, ['metadata', 'labels', 'owner'], undefined) : copy;
}

export const configMaps: MirroredKind = {
  resource: CONFIG_MAPS,
  onlyReferenced: true,
  isMounted: true,
  withheld: REPLICATION,
  whole: parsePaths('data', 'binaryData'),
  translate: disowned,
};

/** The receiving cluster would act on these: fill in a token of its own, accept one as a login, or read a record. */
const ACTIVE_TYPES = ['kubernetes.io/service-account-token', 'bootstrap.kubernetes.io/token', RECORD_TYPE];

export const secrets: MirroredKind = {
  resource: SECRETS,
  onlyReferenced: true,
  isMounted: true,
  whole: parsePaths('data'),
  withheld: [
    ...REPLICATION,
    annotation('kubernetes.io/service-account.name'),
    annotation('kubernetes.io/service-account.uid'),
  ],
  translate: (copy) => disowned(ACTIVE_TYPES.some((type) => type === copy.type) ? { ...copy, type: 'Opaque' } : copy),
};
