import { SECRETS } from '../../converge/record-store.js';
import { parsePaths } from '../../json/path.js';
import { annotation, type MirroredKind } from '../kind.js';

export const configMaps: MirroredKind = {
  resource: { group: '', version: 'v1', kind: 'ConfigMap', plural: 'configmaps', namespaced: true },
  shortNames: ['cm'],
  onlyReferenced: true,
  whole: parsePaths('data', 'binaryData'),
};

/** The host would act on these: fill in a token of its own, accept one as a login, or read a record. */
const ACTIVE_TYPES = ['kubernetes.io/service-account-token', 'bootstrap.kubernetes.io/token', 'vcsync.io/record'];

export const secrets: MirroredKind = {
  resource: SECRETS,
  onlyReferenced: true,
  whole: parsePaths('data'),
  withheld: [annotation('kubernetes.io/service-account.name'), annotation('kubernetes.io/service-account.uid')],
  translate: (copy) => (ACTIVE_TYPES.some((type) => type === copy.type) ? { ...copy, type: 'Opaque' } : copy),
};
