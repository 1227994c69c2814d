import { SECRETS } from '../../../converge/record/store.js';
import { formatPath } from '../../../json/path.js';
import { at, entries, textAt, withValueAt } from '../../../json/value.js';
import { keyOf, nameOfKey, type KubeObject, type Resource } from '../../../kube/object.js';
import { renameAt } from '../editing.js';
import { requireClass } from '../allow-lists.js';
import { annotation } from '../../kind.js';
import { Untranslatable } from '../../untranslatable.js';
import type { Refer, SyncContext } from '../../sync-context.js';
import { CONFIG_MAPS, INGRESS_CLASSES, INGRESSES, SERVICES } from '../../resources.js';
import { translatedName } from '../../mapping/names.js';
import { translateServiceHost, translateUpstreamUrl } from './annotation-urls.js';
import { withIssuerOnHost } from './cert-manager.js';
import { withAllowedServiceHostnames } from './hostname-limit.js';
import { REPLICATION_KEYS } from '../config-data.js';

// Translates the annotations that the host's controllers read on an Ingress, a Gateway, a Gateway API route, or a
// backend Service. docs/reference/annotations.md lists the same tables.

const NGINX = 'nginx.ingress.kubernetes.io';
const ALB = 'alb.ingress.kubernetes.io';
const ACME = 'acme.cert-manager.io';
const HAPROXY_INGRESS = ['haproxy-ingress.github.io', 'ingress.kubernetes.io'];

/** Returns a table that has the same entry under `PREFIX/NAME` for each prefix and each name. */
function entriesFor<Entry>(prefixes: readonly string[], names: readonly string[], entry: Entry): Record<string, Entry> {
  return Object.fromEntries(prefixes.flatMap((prefix) => names.map((name) => [`${prefix}/${name}`, entry])));
}

/** The value of each of these annotations names an object, as `NAME` or `NAMESPACE/NAME`. */
const OBJECT_IN_VALUE: Readonly<Record<string, Resource>> = {
  ...entriesFor([NGINX], ['auth-secret', 'auth-tls-secret', 'proxy-ssl-secret', 'secure-verify-ca-secret'], SECRETS),
  ...entriesFor([NGINX], ['auth-proxy-set-headers', 'custom-headers', 'fastcgi-params-configmap'], CONFIG_MAPS),
  [`${NGINX}/default-backend`]: SERVICES,
  ...entriesFor(['haproxy.org'], ['auth-secret', 'server-ca', 'server-crt'], SECRETS),
  ...entriesFor(
    HAPROXY_INGRESS,
    ['auth-secret', 'auth-tls-secret', 'secure-crt-secret', 'secure-verify-ca-secret'],
    SECRETS,
  ),
  'nginx.org/basic-auth-secret': SECRETS,
  'nginx.com/jwt-key': SECRETS,
  'konghq.com/client-cert': SECRETS,
  [`${ACME}/http01-override-ingress-name`]: INGRESSES,
};

/** Matches the name of a backend Service inside a key: `conditions.NAME`, or `target-control-port.NAME.PORT`. */
const SERVICE_IN_KEY = /(?<=^alb\.ingress\.kubernetes\.io\/(?:conditions|transforms|target-control-port)\.)[^.]+/;
/** Kubernetes' limit on the part of a key that follows the slash. */
const MAX_KEY_NAME_LENGTH = 63;

/** Returns the value for the host, or throws `Untranslatable` for `field`. */
type TranslateValue = (value: string, field: string, context: SyncContext) => string;

const serviceHost: TranslateValue = (value, _field, context) => translateServiceHost(value, context);

const ingressClass: TranslateValue = (name, field, context) =>
  requireClass(context, INGRESS_CLASSES, 'ingressClasses', field, name);

/**
 * Ingresses of one group share a load balancer across all namespaces, and can override each other's rules. A copy that
 * is already in the group stays there, because a move would give it a new load balancer with a new address.
 */
const ingressGroup: TranslateValue = (name, _field, context) =>
  (context.keepsNames(INGRESSES) && !context.tenant.hostNamespaces) ||
  textAt(context.copy?.metadata.annotations, `${ALB}/group.name`) === name
    ? name
    : translatedName(context.tenant.name, { name });

/** cert-manager puts the template's labels and annotations on a host Secret. A JSON escape could hide a key. */
const secretTemplate: TranslateValue = (template, field) => {
  const text = template.replaceAll('\\/', '/');
  const found = [...REPLICATION_KEYS, 'vcsync.io/', '\\u'].find((part) => text.includes(part));
  if (found)
    throw new Untranslatable(field, `a template for a Secret on the host must not contain ${found}; remove it`);
  return template;
};

/** The annotations whose values need more translation than a new object name. */
const VALUE_TRANSLATIONS: Readonly<Record<string, TranslateValue>> = {
  ...entriesFor([NGINX, ...HAPROXY_INGRESS], ['auth-url'], translateUpstreamUrl),
  [`${NGINX}/mirror-target`]: translateUpstreamUrl,
  ...entriesFor([NGINX], ['upstream-vhost', 'mirror-host'], serviceHost),
  ...entriesFor(
    [NGINX],
    ['auth-signin', 'auth-tls-error-page', 'permanent-redirect', 'temporal-redirect'],
    serviceHost,
  ),
  ...entriesFor([ACME], ['http01-ingress-class', 'http01-ingress-ingressclassname'], ingressClass),
  ...entriesFor([ACME], ['http01-override-ingress-class', 'http01-override-ingress-ingressclassname'], ingressClass),
  'cert-manager.io/secret-template': secretTemplate,
  [`${ALB}/group.name`]: ingressGroup,
};

/**
 * These annotations can name any host object, in a form that cannot be translated. Traefik ignores the case of its
 * keys.
 */
const UNTRANSLATABLE_KEYS = [
  /[-/]snippets?$/,
  /^nginx\.ingress\.kubernetes\.io\/influxdb-host$/,
  /^alb\.ingress\.kubernetes\.io\/(actions\.|auth-idp-oidc$)/,
  /^service\.beta\.kubernetes\.io\/actions\./,
  /^traefik\.ingress\.kubernetes\.io\/router\.(middlewares|tls\.options)/i,
  /^traefik\.ingress\.kubernetes\.io\/service\.(middlewares|serverstransport)/i,
  /^acme\.cert-manager\.io\/http01-parentref(name|namespace)$/,
  /^konghq\.com\/(plugins|override|upstream-policy)$/,
  /^(haproxy-ingress\.github\.io|ingress\.kubernetes\.io)\/config-/,
];

const UNTRANSLATABLE = "it can name the host's objects, and cannot be translated";

const isUntranslatableKey = (key: string): boolean => UNTRANSLATABLE_KEYS.some((pattern) => pattern.test(key));

/** Passes each object that an annotation names, in its value or its key, through `refer`. It never throws. */
export function annotationReferences(source: KubeObject, refer: Refer): KubeObject {
  const { namespace, annotations } = source.metadata;
  if (!annotations) return source;
  const renamed = Object.entries(annotations).map(([key, value]) => [
    key.replace(SERVICE_IN_KEY, (name) => refer(SERVICES, { namespace, name }).name),
    value,
  ]);
  return Object.entries(OBJECT_IN_VALUE).reduce(
    (object, [key, resource]) =>
      renameAt(object, annotation(key), (text) => {
        const onHost = refer(resource, { namespace, ...nameOfKey(text.trim()) });
        return text.includes('/') ? keyOf(onHost) : onHost.name;
      }),
    withValueAt(source, ['metadata', 'annotations'], Object.fromEntries(renamed) as Record<string, string>),
  );
}

function translateAnnotation(key: string, value: string, context: SyncContext): string {
  const field = formatPath(annotation(key));
  if (isUntranslatableKey(key)) throw new Untranslatable(field, UNTRANSLATABLE);
  if (SERVICE_IN_KEY.test(key) && key.length - `${ALB}/`.length > MAX_KEY_NAME_LENGTH) {
    throw new Untranslatable(
      field,
      `with the Service's name on the host, this key is longer than ${MAX_KEY_NAME_LENGTH} characters; use a shorter Service name`,
    );
  }
  const translate = Object.hasOwn(VALUE_TRANSLATIONS, key) ? VALUE_TRANSLATIONS[key] : undefined;
  return translate && value !== '' ? translate(value, field, context) : value;
}

function mapAnnotations(copy: KubeObject, change: (key: string, value: string) => string | undefined): KubeObject {
  const changed = Object.entries(copy.metadata.annotations ?? {}).flatMap(([key, value]) => {
    const next = change(key, value);
    return next === undefined ? [] : [[key, next] as const];
  });
  return withValueAt(copy, ['metadata', 'annotations'], Object.fromEntries(changed));
}

/**
 * Translates the annotations that `annotationReferences` does not. It throws `Untranslatable` if one cannot be
 * translated.
 */
export function withHostAnnotations(copy: KubeObject, context: SyncContext): KubeObject {
  return mapAnnotations(withIssuerOnHost(copy, context), (key, value) => translateAnnotation(key, value, context));
}

/**
 * Like `withHostAnnotations`, but an untranslatable annotation is dropped with a warning. Pods need the Service, and
 * the annotation may be meant for a controller in the tenant's cluster.
 */
export function withServiceAnnotationsOnHost(copy: KubeObject, context: SyncContext): KubeObject {
  return mapAnnotations(withIssuerOnHost(withAllowedServiceHostnames(copy, context), context), (key, value) => {
    try {
      return translateAnnotation(key, value, context);
    } catch (error) {
      if (!(error instanceof Untranslatable)) throw error;
      context.problems.warn(error.field, `left out: ${error.reason}`);
      return undefined;
    }
  });
}

/** Refuses annotations that name objects, in a map that a host controller copies to its own objects untranslated. */
export function refuseReferenceAnnotations(object: KubeObject, ...keys: string[]): void {
  const namesSomething = (key: string): boolean =>
    isUntranslatableKey(key) || Object.hasOwn(OBJECT_IN_VALUE, key) || Object.hasOwn(VALUE_TRANSLATIONS, key);
  const [key] = entries(at(object, ...keys)).find(([one]) => namesSomething(one)) ?? [];
  if (key) throw new Untranslatable(formatPath([...keys, key]), UNTRANSLATABLE);
}
