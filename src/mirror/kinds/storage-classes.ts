import { SECRETS } from '../../converge/record-store.js';
import { formatPath, parsePaths } from '../../json/path.js';
import { entries, objectAt, textAt } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { annotation, Untranslatable, type MirroredKind, type Refer } from '../kind.js';
import { STORAGE_CLASSES } from '../resources.js';

/** `csi.storage.k8s.io/provisioner-secret-name`, and the older `adminSecretName`. The namespace is in its twin. */
const SECRET_PARAMETER = /secret-?name$/i;

/** A provisioner reads these Secrets with its own rights, so the tenant may name only its own. */
function references(storageClass: KubeObject, refer: Refer): KubeObject {
  const translated = entries(storageClass.parameters).flatMap(([key, name]) => {
    if (!SECRET_PARAMETER.test(key) || typeof name !== 'string' || name === '') return [];
    const field = formatPath(['parameters', key]);
    const namespace = textAt(storageClass, 'parameters', `${key}space`);
    if (!namespace || `${name}${namespace}`.includes('$')) {
      throw new Untranslatable(field, 'a Secret must be given by its plain name and namespace, with no template');
    }
    const onHost = refer(SECRETS, { namespace, name });
    return [[key, onHost.name] as const, [`${key}space`, onHost.namespace] as const];
  });
  if (translated.length === 0) return storageClass;
  return {
    ...storageClass,
    parameters: { ...objectAt(storageClass, 'parameters'), ...Object.fromEntries(translated) },
  };
}

export const storageClasses: MirroredKind = {
  resource: STORAGE_CLASSES,
  // A tenant's default must not become the host's default.
  withheld: [
    annotation('storageclass.kubernetes.io/is-default-class'),
    annotation('storageclass.beta.kubernetes.io/is-default-class'),
  ],
  whole: parsePaths('parameters'),
  references,
};
