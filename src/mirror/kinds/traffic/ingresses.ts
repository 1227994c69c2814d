import { SECRETS } from '../../../converge/record/store.js';
import { formatPath, parsePath, parsePaths, valuesAt } from '../../../json/path.js';
import type { KubeObject } from '../../../kube/object.js';
import { namesAt, renameAt } from '../editing.js';
import { copyStatus } from '../write-builders.js';
import { requireClass } from '../allow-lists.js';
import { annotation, type KindSync } from '../../kind.js';
import { Untranslatable } from '../../untranslatable.js';
import type { SyncContext } from '../../sync-context.js';
import { INGRESS_CLASSES, INGRESSES, SERVICES } from '../../resources.js';
import { annotationReferences, withHostAnnotations } from './annotations.js';
import { reportHold, unlessHeld } from './hold.js';
import { allowedPartOfIngress, withHostnameLimit } from './hostname-limit.js';

const backends = namesAt({
  'spec.defaultBackend.service.name': SERVICES,
  'spec.rules[*].http.paths[*].backend.service.name': SERVICES,
  'spec.tls[*].secretName': SECRETS,
});

function translate(copy: KubeObject, context: SyncContext): KubeObject {
  const annotated = withHostAnnotations(copy, context);
  const other = parsePaths('spec.defaultBackend.resource', 'spec.rules[*].http.paths[*].backend.resource').find(
    (path) => valuesAt(copy, path).length > 0,
  );
  if (other) throw new Untranslatable(formatPath(other), 'only a Service can be a backend');
  return [parsePath('spec.ingressClassName'), annotation('kubernetes.io/ingress.class')].reduce(
    (object, path) =>
      renameAt(object, path, (name) =>
        requireClass(context, INGRESS_CLASSES, 'ingressClasses', formatPath(path), name),
      ),
    annotated,
  );
}

export const ingresses: KindSync = {
  resource: INGRESSES,
  lifecycle: 'plain',
  references: (ingress, refer) => annotationReferences(backends(ingress, refer), refer),
  toHost: unlessHeld(withHostnameLimit(allowedPartOfIngress, translate)),
  withoutCopy: reportHold,
  translationIgnoresStatus: true,
  toVirtual: (ingress, copy) => [copyStatus(ingress, copy)],
};
