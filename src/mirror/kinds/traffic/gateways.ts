import { SECRETS } from '../../../converge/record/store.js';
import { parsePath, valuesAt } from '../../../json/path.js';
import { equal, isObject, listAt, own, textAt, type JsonObject } from '../../../json/value.js';
import { keyOf, type KubeObject, type Resource } from '../../../kube/object.js';
import { editAt, renameAt } from '../editing.js';
import { isListed, requireClass } from '../allow-lists.js';
import { Untranslatable } from '../../untranslatable.js';
import type { KindSync } from '../../kind.js';
import type { Refer, SyncContext } from '../../sync-context.js';
import { CONFIG_MAPS, GATEWAY_CLASSES, GATEWAYS, SERVICES } from '../../resources.js';
import { withEscapedKeys } from '../../mapping/escaped-keys.js';
import type { TranslateStatus } from '../custom/status.js';
import { refusePrivilegedAnnotations } from '../pods/security.js';
import { annotationReferences, refuseReferenceAnnotations, withHostAnnotations } from './annotations.js';
import { reportHold, unlessHeld } from './hold.js';
import {
  allowedPartOfGateway,
  allowedPartOfPortRoute,
  allowedPartOfRoute,
  withHostnameLimit,
  type AllowedPart,
} from './hostname-limit.js';

/** The resource and the status writes depend on the CRDs, so they are added after the CRDs have been read. */
interface GatewayKind extends Required<Pick<KindSync, 'references' | 'toHost'>>, Pick<KindSync, 'withoutCopy'> {
  readonly translateStatus?: TranslateStatus;
}

/**
 * Translates the Gateway API references at a path. Their kind must be one of `resources`, and defaults to the first.
 */
function referenceAt(path: string, resources: readonly [Resource, ...Resource[]]) {
  return (object: KubeObject, refer: Refer): KubeObject =>
    editAt(object, path, (reference) => {
      const resource = resources.find(
        ({ kind, group }) =>
          kind === (reference.kind ?? resources[0].kind) && group === (reference.group ?? resources[0].group),
      );
      if (!resource)
        throw new Untranslatable(path, `only a ${resources.map(({ kind }) => kind).join(' or a ')} can be named here`);
      const namespace = textAt(reference, 'namespace') ?? object.metadata.namespace;
      return {
        ...reference,
        namespace: undefined,
        name: refer(resource, { namespace, name: textAt(reference, 'name') ?? '' }).name,
      };
    });
}

function chain(...steps: ReturnType<typeof referenceAt>[]): ReturnType<typeof referenceAt> {
  return (source, refer) => steps.reduce((object, step) => step(object, refer), source);
}

function refuseAny(object: KubeObject, ...paths: string[]): void {
  const found = paths.find((path) => valuesAt(object, parsePath(path)).length > 0);
  if (found) throw new Untranslatable(found, "it would name one of the host's own objects or addresses");
}

/** The host's controller puts these labels and annotations on the Pods and Services that it makes for the Gateway. */
function withInfrastructure(gateway: KubeObject, { tenant }: SyncContext): KubeObject {
  if (!tenant.isolation.allow.privileged) refusePrivilegedAnnotations(gateway, 'spec', 'infrastructure', 'annotations');
  refuseReferenceAnnotations(gateway, 'spec', 'infrastructure', 'annotations');
  return editAt(
    editAt(gateway, 'spec.infrastructure.labels', withEscapedKeys),
    'spec.infrastructure.annotations',
    withEscapedKeys,
  );
}

/** Under `hostNamespaces`, refuses a reference to another namespace, which would need a ReferenceGrant on the host. */
function refuseOtherNamespaces({ source, mapper }: SyncContext, paths: readonly string[]): void {
  if (!mapper.namespaceSelector) return;
  const isElsewhere = (path: string): boolean =>
    valuesAt(source, parsePath(`${path}.namespace`)).some((namespace) => namespace !== source.metadata.namespace);
  const found = paths.find(isElsewhere);
  if (found)
    throw new Untranslatable(found, 'an object of another namespace cannot be named here; move it into this namespace');
}

/** Routes from other namespaces than the tenant's must not attach. In one host namespace, `Same` means all of its routes. */
function routeNamespaces({ from = 'Same' }: JsonObject, { mapper }: SyncContext): JsonObject {
  const selector = mapper.namespaceSelector;
  return selector && from !== 'Same' ? { from: 'Selector', selector } : { from: 'Same' };
}

const CERTIFICATES = 'spec.listeners[*].tls.certificateRefs[*]';
const CA_CERTIFICATES = 'spec.listeners[*].tls.frontendValidation.caCertificateRefs[*]';
const CLIENT_CERTIFICATE = 'spec.backendTLS.clientCertificateRef';

const gateways: GatewayKind = {
  references: chain(
    referenceAt(CERTIFICATES, [SECRETS]),
    referenceAt(CA_CERTIFICATES, [CONFIG_MAPS, SECRETS]),
    referenceAt(CLIENT_CERTIFICATE, [SECRETS]),
    annotationReferences,
  ),
  toHost(copy, context): KubeObject {
    refuseAny(
      copy,
      'spec.infrastructure.parametersRef',
      'spec.addresses[*]',
      'spec.tls',
      'spec.allowedListeners',
      'spec.defaultScope',
    );
    const annotated = withHostAnnotations(copy, context);
    refuseOtherNamespaces(context, [CERTIFICATES, CA_CERTIFICATES, CLIENT_CERTIFICATE]);
    const restricted = editAt(
      withInfrastructure(annotated, context),
      'spec.listeners[*].allowedRoutes.namespaces',
      (namespaces) => routeNamespaces(namespaces, context),
    );
    return renameAt(restricted, parsePath('spec.gatewayClassName'), (name) =>
      requireClass(context, GATEWAY_CLASSES, 'gatewayClasses', 'spec.gatewayClassName', name),
    );
  },
};

function hostParent(parent: JsonObject, context: SyncContext): JsonObject {
  if ((parent.kind ?? GATEWAYS.kind) !== GATEWAYS.kind)
    throw new Untranslatable('spec.parentRefs', 'only a Gateway can be a parent');
  const name = {
    namespace: textAt(parent, 'namespace') ?? context.source.metadata.namespace,
    name: textAt(parent, 'name') ?? '',
  };
  const isShared =
    !context.cache.counterpart(GATEWAYS, name)?.source &&
    isListed(context.tenant.isolation.allow.gateways, keyOf(name));
  return { ...parent, ...(isShared ? name : context.refer(GATEWAYS, name)) };
}

const FILTERS = ['spec.rules[*].filters[*]', 'spec.rules[*].backendRefs[*].filters[*]'];
const BACKENDS = ['spec.rules[*].backendRefs[*]', ...FILTERS.map((filter) => `${filter}.requestMirror.backendRef`)];

const routes: GatewayKind = {
  references: chain(...BACKENDS.map((path) => referenceAt(path, [SERVICES])), annotationReferences),
  toHost(copy, context): KubeObject {
    refuseAny(
      copy,
      'spec.useDefaultGateways',
      ...FILTERS.flatMap((filter) => [`${filter}.extensionRef`, `${filter}.externalAuth`]),
    );
    refuseOtherNamespaces(context, BACKENDS);
    return editAt(withHostAnnotations(copy, context), 'spec.parentRefs[*]', (parent) => hostParent(parent, context));
  },
  translateStatus(status, context) {
    const [ours, theirs] = [context.source, context.copy].map((route) => listAt(route, 'spec', 'parentRefs'));
    const namespaceOf = (parent: JsonObject): string | undefined =>
      textAt(parent, 'namespace') ?? context.copy?.metadata.namespace;
    const same =
      (a: JsonObject) =>
      (b: unknown): boolean =>
        isObject(b) &&
        namespaceOf(a) === namespaceOf(b) &&
        ['name', 'sectionName', 'port'].every((key) => equal(own(a, key), own(b, key)));
    if (!isObject(status)) return status;
    return editAt(status, 'parents[*].parentRef', (parent) => ours?.[theirs?.findIndex(same(parent)) ?? -1] ?? parent);
  },
};

function limited(kind: GatewayKind, allowedPart: AllowedPart): GatewayKind {
  return { ...kind, toHost: unlessHeld(withHostnameLimit(allowedPart, kind.toHost)), withoutCopy: reportHold };
}

/** The Gateway API kinds, by plural. Their versions come from the host's CRDs. */
export const GATEWAY_KINDS: ReadonlyMap<string, GatewayKind> = new Map([
  ['gateways', limited(gateways, allowedPartOfGateway)],
  ...['httproutes', 'grpcroutes', 'tlsroutes'].map((plural) => [plural, limited(routes, allowedPartOfRoute)] as const),
  ...['tcproutes', 'udproutes'].map((plural) => [plural, limited(routes, allowedPartOfPortRoute)] as const),
]);
