import { parsePaths } from '../../../json/path.js';
import { DEFAULT_CLASS_ANNOTATIONS } from '../../../kinds/default-class.js';
import { annotation, type KindSync } from '../../kind.js';
import { STORAGE_CLASSES } from '../../resources.js';
import { withDriverSecrets } from './driver-secrets.js';

export const storageClasses: KindSync = {
  resource: STORAGE_CLASSES,
  lifecycle: 'plain',
  fields: {
    // A tenant's default must not become the host's default.
    withheld: DEFAULT_CLASS_ANNOTATIONS.map(annotation),
    fullyOwned: parsePaths('parameters'),
  },
  references: (storageClass, refer) => withDriverSecrets(storageClass, 'parameters', refer),
};
