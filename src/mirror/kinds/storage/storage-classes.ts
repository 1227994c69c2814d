import { parsePaths } from '../../../json/path.js';
import { annotation, type KindSync } from '../../kind.js';
import { STORAGE_CLASSES } from '../../resources.js';
import { withDriverSecrets } from './driver-secrets.js';

export const storageClasses: KindSync = {
  resource: STORAGE_CLASSES,
  lifecycle: 'plain',
  fields: {
    // A tenant's default must not become the host's default.
    withheld: [
      annotation('storageclass.kubernetes.io/is-default-class'),
      annotation('storageclass.beta.kubernetes.io/is-default-class'),
    ],
    fullyOwned: parsePaths('parameters'),
  },
  references: (storageClass, refer) => withDriverSecrets(storageClass, 'parameters', refer),
};
