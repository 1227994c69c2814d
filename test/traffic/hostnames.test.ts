import { expect, it } from 'vitest';
import { GATEWAY_KINDS } from '../../src/mirror/kinds/traffic/gateways.js';
import { isHostnameAllowed } from '../../src/mirror/kinds/traffic/hostnames.js';
import { ingresses } from '../../src/mirror/kinds/traffic/ingresses.js';
import { GATEWAYS } from '../../src/mirror/resources.js';
import { tenantWith, translated } from './translation.js';

const hostnames = ['*.a.example.com', 'shop.example.org'];
const tenant = tenantWith({ isolation: { allow: { hostnames, gatewayClasses: ['*'] } } });
const [OWN, FOREIGN] = ['web.a.example.com', 'web.b.example.com'];
const NGINX = 'nginx.ingress.kubernetes.io';

const object = (spec: object, annotations = {}) => ({
  metadata: { namespace: 'shop', name: 'web', annotations },
  spec,
});
const gatewayKind = (plural: string) => ({ resource: { ...GATEWAYS, plural }, ...GATEWAY_KINDS.get(plural) });

it.each([
  ...[OWN, 'x.y.a.example.com', '*.a.example.com', '*.y.a.example.com', 'Shop.Example.ORG.'].map(
    (name) => [name, true] as const,
  ),
  ...[
    'a.example.com',
    'xa.example.com',
    '.a.example.com',
    '*.example.com',
    '*',
    '*.shop.example.org',
    'x.shop.example.org',
    `${OWN}..`,
    `${FOREIGN} ${OWN}`,
    '~.*|.a.example.com',
    '',
  ].map((name) => [name, false] as const),
])('the name "%s" is allowed: %s', (name, expected) => {
  expect(isHostnameAllowed(hostnames, name)).toBe(expected);
});

it.each(['*', 'a.*.com', '*a.com', 'A.com', 'a.com.'])('rejects the pattern %s', (pattern) => {
  expect(() => tenantWith({ isolation: { allow: { hostnames: [pattern] } } })).toThrow('must be a name such as');
});

it('leaves out each part of an Ingress that claims another name, or every name', () => {
  const source = object({
    defaultBackend: { service: { name: 'web' } },
    rules: [{ host: OWN }, { host: FOREIGN }, {}],
    tls: [{ hosts: [OWN, FOREIGN] }, { hosts: [FOREIGN] }, { secretName: 'any' }],
  });
  const { copy, reported } = translated(tenant, ingresses, source);
  expect(copy.spec).toEqual({ rules: [{ host: OWN }], tls: [{ hosts: [OWN] }] });
  expect([...new Set(reported)]).toEqual(['spec.rules[*].host', 'spec.defaultBackend', 'spec.tls[*].hosts']);
  expect(translated(tenantWith({}), ingresses, source)).toMatchObject({
    copy: { spec: { rules: { length: 3 } } },
    reported: [],
  });
});

it.each([
  [`${NGINX}/server-alias`, `${OWN}, X.A.example.com.`, true],
  [`${NGINX}/server-alias`, `${OWN},${FOREIGN}`, false],
  [`${NGINX}/server-alias`, '~^.*$', false],
  [`${NGINX}/from-to-www-redirect`, 'true', false],
  [`${NGINX}/from-to-www-redirect`, 'false', true],
  ['haproxy-ingress.github.io/server-alias-regex', OWN, false],
  ['external-dns.alpha.kubernetes.io/hostname', FOREIGN, false],
  ['external-dns.alpha.kubernetes.io/target', FOREIGN, true],
  ['cert-manager.io/common-name', FOREIGN, false],
  ['cert-manager.io/alt-names', `${OWN},${FOREIGN}`, false],
  ['konghq.com/host-aliases', FOREIGN, false],
  ['traefik.ingress.kubernetes.io/Router.TLS.domains.0.main', FOREIGN, false],
])('keeps the annotation %s=%s: %s', (key, value, isKept) => {
  const { copy, reported } = translated(
    tenant,
    ingresses,
    object({ rules: [{ host: 'shop.example.org' }] }, { [key]: value }),
  );
  expect([key in copy.metadata.annotations, reported.length]).toEqual([isKept, isKept ? 0 : 1]);
});

it('leaves out the listeners of a Gateway and the names of a route that are not allowed', () => {
  const kept = [{ protocol: 'HTTP', hostname: OWN }, { protocol: 'TCP' }];
  const gateway = object({
    listeners: [...kept, { protocol: 'HTTPS' }, { protocol: 'TLS', hostname: '*.example.com' }],
    infrastructure: { annotations: { 'external-dns.alpha.kubernetes.io/hostname': FOREIGN } },
  });
  expect(translated(tenant, gatewayKind('gateways'), gateway).copy.spec).toEqual({
    listeners: kept,
    infrastructure: { annotations: {} },
  });
  const route = translated(tenant, gatewayKind('httproutes'), object({ hostnames: [FOREIGN, OWN] }));
  expect([route.copy.spec.hostnames, route.reported]).toEqual([[OWN], ['spec.hostnames']]);
  expect(translated(tenant, gatewayKind('tcproutes'), object({})).reported).toEqual([]);
});

it.each([
  [ingresses, object({ rules: [{ host: FOREIGN }] })],
  [ingresses, object({ defaultBackend: {} })],
  [
    ingresses,
    object({ rules: [{ host: OWN }] }, { 'alb.ingress.kubernetes.io/conditions.web': '[{"field":"host-header"}]' }),
  ],
  [gatewayKind('gateways'), object({ listeners: [{ protocol: 'HTTP' }] })],
  ...['httproutes', 'grpcroutes', 'tlsroutes'].map((plural) => [gatewayKind(plural), object({ hostnames: [] })]),
])('refuses an object that has no allowed name, and wants no such copy (%#)', (kind, source) => {
  expect(() => translated(tenant, kind, source)).toThrow('isolation.allow.hostnames');
  expect(translated(tenant, kind, source, { copy: source }).copy).toBeUndefined();
});
