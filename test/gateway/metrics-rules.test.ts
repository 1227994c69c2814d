import { X509Certificate } from 'node:crypto';
import { expect, it } from 'vitest';
import { isTrustedChain } from '../../src/gateway/metrics/front-proxy.js';
import { parseMetricsCall } from '../../src/gateway/metrics/metrics-call.js';
import { chooseRoute } from '../../src/gateway/metrics/route.js';
import { isMetricsService } from '../../src/kinds/metrics-api.js';
import { ensureAuthority, issueCertificate, type KeyPair } from '../../src/pki/issuer.js';
import { createChain } from '../kube/intermediate-ca.js';

it.each([
  ['GET', '/pods/web', 404],
  ['GET', '/namespaces/a/nodes', 404],
  ['GET', '/namespaces/a/pods/../../b/pods', 404],
  ['GET', '/namespaces/a/pods/web%2Cx', 404],
  ['GET', '/namespaces/a/pods/web/log', 404],
  ['GET', '/pods?watch=', 405],
  ['DELETE', '/namespaces/a/pods', 405],
  ['GET', '/pods?fieldSelector=metadata.name=a,spec.nodeName=b', 400],
])('%s %s is refused with %d', (method, path, code) => {
  expect(() => parseMetricsCall(method, `/apis/metrics.k8s.io/v1beta1${path}`)).toThrow(
    expect.objectContaining({ code }),
  );
});

const unavailable = (message: string) => ({
  status: { conditions: [{ type: 'Available', status: 'False', message }] },
});
const headless = { service: { spec: { type: 'ClusterIP' } } };
const stored = { ...headless, endpointSlice: { endpoints: [{ addresses: ['10.0.0.2'] }] } };
const external = { service: { spec: { type: 'ExternalName' } } };

it.each<[string, object, object]>([
  ['a name that cannot be resolved', {}, { by: 'externalName' }],
  ['a name with a usable address', { resolved: ['::1', '10.0.0.1'] }, { ip: '10.0.0.1' }],
  ['a name with several addresses', { ...stored, resolved: ['10.0.0.1', '10.0.0.2'] }, { ip: '10.0.0.2' }],
  ['a name whose address has changed', { ...stored, resolved: ['10.0.0.1'] }, { ip: '10.0.0.1' }],
  ['an outage of DNS', stored, { ip: '10.0.0.2' }],
  [
    'an outage of the gateway',
    { ...external, resolved: ['10.0.0.1'], apiService: unavailable('refused') },
    { by: 'externalName' },
  ],
  ['a link-local address', { ...headless, resolved: ['fe80::1'] }, { by: 'unreachable', externalName: undefined }],
  ['an IPv6 address without routing', { ...external, host: 'fd00::1', resolved: ['fd00::1'] }, { by: 'unreachable' }],
])('the route for %s', (_, inputs, route) => {
  expect(chooseRoute({ host: 'gateway', resolved: [], ...inputs } as any)).toMatchObject(route);
});

it.each([
  [{ clusterIP: 'None' }, true],
  [{ type: 'ExternalName' }, true],
  [{ clusterIP: '10.96.0.9' }, false],
  [{ clusterIP: 'None', selector: { app: 'web' } }, false],
])('a labelled Service with %j is kept from the host: %s', (spec, isKept) => {
  const metadata = { namespace: 'kube-system', name: 'vcsync-metrics', labels: { 'vcsync.io/metrics-of': 'a' } };
  expect(isMetricsService({ apiVersion: 'v1', kind: 'Service', metadata, spec })).toBe(isKept);
});

const isTrusted = (chain: string[], ca: string, nowMs = Date.now()) =>
  isTrustedChain(
    chain.map((pem) => new X509Certificate(pem)),
    { authorities: [new X509Certificate(ca)], allowedNames: [] },
    nowMs,
  );

it('a front-proxy certificate must be current, be for clients, and be signed by the CA itself', async () => {
  const validity = { nowMs: Date.now(), lifetimeMs: 60_000 };
  const [ca, namesake] = [
    await ensureAuthority('ca', undefined, validity),
    await ensureAuthority('ca', undefined, validity),
  ];
  const issue = async (issuer: KeyPair, hosts?: string[]) =>
    issueCertificate({ commonName: 'a', hosts }, issuer, validity);
  const client = await issue(ca);
  expect(isTrusted([client.certPem], ca.certPem)).toBe(true);
  expect(isTrusted([client.certPem], ca.certPem, validity.nowMs + 120_000)).toBe(false);
  expect(isTrusted([(await issue(ca, ['server'])).certPem], ca.certPem)).toBe(false);
  expect(isTrusted([(await issue(namesake)).certPem, namesake.certPem], ca.certPem)).toBe(false);
  expect(isTrusted([(await issue(client)).certPem, client.certPem], ca.certPem)).toBe(false);
});

it('a front-proxy certificate may come from an intermediate CA', async () => {
  const { root, intermediate, sibling, leaf } = await createChain();
  expect(isTrusted([leaf.cert, intermediate.cert], root.cert)).toBe(true);
  expect(isTrusted([leaf.cert], intermediate.cert)).toBe(true);
  expect(isTrusted([leaf.cert, sibling.cert], root.cert)).toBe(false);
});
