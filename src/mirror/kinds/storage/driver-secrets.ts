import { SECRETS } from '../../../converge/record/store.js';
import { formatPath, parsePath } from '../../../json/path.js';
import { entries, textAt, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { editAt } from '../editing.js';
import { Untranslatable } from '../../untranslatable.js';
import type { Refer } from '../../sync-context.js';

/**
 * Matches keys such as `csi.storage.k8s.io/provisioner-secret-name` and `adminSecretName`, and their namespace keys.
 */
const SECRET_KEY = /^(.*secret-?name)(?:space)?$/i;

/**
 * Translates the Secrets in a storage driver's parameters. The driver reads them with its own RBAC permissions, so the
 * tenant may name only its own Secrets. In a Pod, the namespace defaults to that of the Pod.
 */
export function withDriverSecrets(object: KubeObject, path: string, refer: Refer): KubeObject {
  const translated = (settings: JsonObject, key: string): JsonObject => {
    const nameKey = SECRET_KEY.exec(key)?.[1] ?? '';
    const [name, given] = [textAt(settings, nameKey), textAt(settings, `${nameKey}space`)];
    const namespace = given === undefined || given === '' ? object.metadata.namespace : given;
    if (!name || !namespace || `${name}${namespace}`.includes('$') || ![nameKey, `${nameKey}space`].includes(key)) {
      const field = formatPath([...parsePath(path), key]);
      throw new Untranslatable(field, 'a Secret must be given by its plain name and namespace, with no template');
    }
    const onHost = refer(SECRETS, { namespace, name });
    return { [key]: key === nameKey ? onHost.name : onHost.namespace };
  };
  return editAt(object, path, (settings) =>
    entries(settings)
      .filter(([key, value]) => SECRET_KEY.test(key) && value !== '')
      .reduce((all, [key]) => ({ ...all, ...translated(settings, key) }), settings),
  );
}
