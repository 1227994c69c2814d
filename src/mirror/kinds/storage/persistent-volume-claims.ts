import { annotation, type KindSync } from '../../kind.js';
import { PERSISTENT_VOLUME_CLAIMS, STORAGE_CLASSES } from '../../resources.js';
import { bindToPlaceholderVolume, BOUND_TO, copyStatusOnceBound, reportLostVolume, WAS_BOUND } from './binding.js';
import { sizeOnly, translateClaim } from './claim-translation.js';
import { classKeys } from './default-class.js';
import { reportLateFields } from './late-fields.js';
import { placeholderVolume } from './placeholder-volume.js';

export const persistentVolumeClaims: KindSync = {
  resource: PERSISTENT_VOLUME_CLAIMS,
  lifecycle: 'holdsData',
  fields: { withheld: [WAS_BOUND, BOUND_TO].map(annotation), compared: sizeOnly },
  cache: { indexKeys: classKeys },
  toHost: translateClaim,
  toVirtual: (claim, copy, context) => {
    reportLateFields(claim, copy, context);
    return [
      reportLostVolume(claim, copy, context),
      bindToPlaceholderVolume(claim, copy, context),
      copyStatusOnceBound(claim, copy, context),
    ];
  },
  companions: [placeholderVolume],
  hostPermissions: [{ resource: STORAGE_CLASSES, verbs: ['get'] }],
};
