import { RECORD_TYPE, SECRETS } from '../../converge/record-store.js';
import { parsePaths } from '../../json/path.js';
import { annotation, type MirroredKind } from '../kind.js';
import { CONFIG_MAPS } from '../resources.js';

export const configMaps: MirroredKind = {
  resource: CONFIG_MAPS,
  onlyReferenced: true,
  whole: parsePaths('data', 'binaryData'),
};

/** The receiving cluster would act on these: fill in a token of its own, accept one as a login, or read a record. */
const ACTIVE_TYPES = ['kubernetes.io/service-account-token', 'bootstrap.kubernetes.io/token', RECORD_TYPE];

export const secrets: MirroredKind = {
  resource: SECRETS,
  onlyReferenced: true,
  whole: parsePaths('data'),
  withheld: [annotation('kubernetes.io/service-account.name'), annotation('kubernetes.io/service-account.uid')],
  translate: (copy) => (ACTIVE_TYPES.some((type) => type === copy.type) ? { ...copy, type: 'Opaque' } : copy),
};
