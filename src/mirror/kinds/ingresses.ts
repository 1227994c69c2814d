import { SECRETS } from '../../converge/record-store.js';
import { formatPath, parsePath, parsePaths, valuesAt } from '../../json/path.js';
import { keyOf, nameOfKey, type KubeObject, type Resource } from '../../kube/object.js';
import { namesAt, renameAt, requireClass, statusBack } from '../editing.js';
import { annotation, Untranslatable, type MirroredKind, type Refer, type Scene } from '../kind.js';
import { CONFIG_MAPS, INGRESS_CLASSES, INGRESSES, SERVICES } from '../resources.js';

const NGINX = 'nginx.ingress.kubernetes.io';
const ISSUERS: Resource = {
  group: 'cert-manager.io',
  version: 'v1',
  kind: 'Issuer',
  plural: 'issuers',
  namespaced: true,
};

/** Each holds `NAME` or `NAMESPACE/NAME`. */
const NAMING_ANNOTATIONS: Readonly<Record<string, Resource>> = {
  [`${NGINX}/auth-secret`]: SECRETS,
  [`${NGINX}/auth-tls-secret`]: SECRETS,
  [`${NGINX}/proxy-ssl-secret`]: SECRETS,
  [`${NGINX}/auth-proxy-set-headers`]: CONFIG_MAPS,
  [`${NGINX}/custom-headers`]: CONFIG_MAPS,
  [`${NGINX}/fastcgi-params-configmap`]: CONFIG_MAPS,
  [`${NGINX}/default-backend`]: SERVICES,
  ...Object.fromEntries(
    [
      ...['auth-secret', 'server-ca', 'server-crt'].map((key) => `haproxy.org/${key}`),
      ...['haproxy-ingress.github.io', 'ingress.kubernetes.io'].flatMap((prefix) =>
        ['auth-secret', 'auth-tls-secret', 'secure-crt-secret', 'secure-verify-ca-secret'].map(
          (key) => `${prefix}/${key}`,
        ),
      ),
      'nginx.org/basic-auth-secret',
      'nginx.com/jwt-key',
    ].map((key) => [key, SECRETS]),
  ),
  'cert-manager.io/issuer': ISSUERS,
};

/** These can name any host object, in a form that cannot be translated. */
const OPEN_ENDED = [
  /[-/]snippets?$/,
  /^alb\.ingress\.kubernetes\.io\/(actions\.|auth-idp-oidc$)/,
  /^traefik\.ingress\.kubernetes\.io\/router\.(middlewares|tls\.options)$/,
  /^konghq\.com\/plugins$/,
];

const backends = namesAt({
  'spec.defaultBackend.service.name': SERVICES,
  'spec.rules[*].http.paths[*].backend.service.name': SERVICES,
  'spec.tls[*].secretName': SECRETS,
});

function references(ingress: KubeObject, refer: Refer): KubeObject {
  return Object.entries(NAMING_ANNOTATIONS).reduce(
    (object, [key, resource]) =>
      renameAt(object, annotation(key), (text) => {
        const onHost = refer(resource, { namespace: ingress.metadata.namespace, ...nameOfKey(text.trim()) });
        return text.includes('/') ? keyOf(onHost) : onHost.name;
      }),
    backends(ingress, refer),
  );
}

function translate(copy: KubeObject, scene: Scene): KubeObject {
  const open = Object.keys(copy.metadata.annotations ?? {}).find((key) =>
    OPEN_ENDED.some((pattern) => pattern.test(key)),
  );
  if (open)
    throw new Untranslatable(formatPath(annotation(open)), "it can name the host's objects, and cannot be translated");
  const other = parsePaths('spec.defaultBackend.resource', 'spec.rules[*].http.paths[*].backend.resource').find(
    (path) => valuesAt(copy, path).length > 0,
  );
  if (other) throw new Untranslatable(formatPath(other), 'only a Service can be a backend');
  return [parsePath('spec.ingressClassName'), annotation('kubernetes.io/ingress.class')].reduce(
    (object, path) =>
      renameAt(object, path, (name) => requireClass(scene, INGRESS_CLASSES, 'ingressClasses', formatPath(path), name)),
    copy,
  );
}

export const ingresses: MirroredKind = {
  resource: INGRESSES,
  references,
  translate,
  wants: (scene) => [statusBack(scene)],
};
