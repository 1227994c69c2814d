import { SECRETS } from '../../converge/record-store.js';
import { formatPath, type FieldPath } from '../../json/path.js';
import { keyOf, nameOfKey, type KubeObject, type Resource } from '../../kube/object.js';
import { renameAt, without } from '../editing.js';
import { annotation, Untranslatable, type Refer, type Scene } from '../kind.js';
import { CONFIG_MAPS, SERVICES } from '../resources.js';

// Annotations that the host's ingress controllers read on an Ingress, a Gateway, a route, or the Service behind them.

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
      'konghq.com/client-cert',
    ].map((key) => [key, SECRETS]),
  ),
  'cert-manager.io/issuer': ISSUERS,
};

/** These can name any host object, in a form that cannot be translated. */
const OPEN_ENDED = [
  /[-/]snippets?$/,
  /^alb\.ingress\.kubernetes\.io\/(actions\.|auth-idp-oidc$)/,
  /^traefik\.ingress\.kubernetes\.io\/router\.(middlewares|tls\.options)$/,
  /^traefik\.ingress\.kubernetes\.io\/service\.serverstransport$/,
  /^konghq\.com\/(plugins|override|upstream-policy)$/,
  /^(haproxy-ingress\.github\.io|ingress\.kubernetes\.io)\/config-/,
];

const UNTRANSLATABLE = "it can name the host's objects, and cannot be translated";

export function annotationReferences(source: KubeObject, refer: Refer): KubeObject {
  return Object.entries(NAMING_ANNOTATIONS).reduce(
    (object, [key, resource]) =>
      renameAt(object, annotation(key), (text) => {
        const onHost = refer(resource, { namespace: source.metadata.namespace, ...nameOfKey(text.trim()) });
        return text.includes('/') ? keyOf(onHost) : onHost.name;
      }),
    source,
  );
}

function openEnded({ metadata }: KubeObject): FieldPath[] {
  return Object.keys(metadata.annotations ?? {})
    .filter((key) => OPEN_ENDED.some((pattern) => pattern.test(key)))
    .map(annotation);
}

export function refuseOpenEnded(copy: KubeObject): void {
  const [path] = openEnded(copy);
  if (path) throw new Untranslatable(formatPath(path), UNTRANSLATABLE);
}

/** For a Service, which Pods need, and whose annotations may be meant for a controller in the tenant's cluster. */
export function withoutOpenEnded(copy: KubeObject, scene: Scene): KubeObject {
  const paths = openEnded(copy);
  for (const path of paths) scene.warn(formatPath(path), `left out: ${UNTRANSLATABLE}`);
  return without(copy, paths);
}
