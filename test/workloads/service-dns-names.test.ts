import { expect, test } from 'vitest';
import { translateDnsName, type DnsNameContext } from '../../src/mirror/kinds/services/dns-names.js';
import { hasHostNamespaces } from './fixtures.js';

/** A tenant with the Service `queue` in the namespaces `stock`, `qa`, `info` and `example`, seen from an object in the namespace `shop`. */
function tenantWith(clusterDomain: string): DnsNameContext {
  const source = { apiVersion: 'v1', kind: 'Service', metadata: { namespace: 'shop', name: 'alias' } };
  return {
    source,
    tenant: { clusterDomain, hostNamespace: 'home' },
    refer: (_, { namespace = '', name }) =>
      hasHostNamespaces()
        ? { namespace: `team-${namespace}`, name }
        : { namespace: 'home', name: `${name}-x-${namespace}` },
    cache: {
      counterpart: (_, { namespace, name }) => ({
        source: ['stock', 'qa', 'info', 'example'].includes(namespace ?? '') && name === 'queue' ? source : undefined,
        copy: undefined,
        isBlocked: false,
      }),
    },
  };
}

test.each([
  ['queue.stock.svc', 'queue-x-stock.home.svc'],
  ['queue.stock.svc.', 'queue-x-stock.home.svc.'],
  ['db.prod.svc.cluster.local', 'db-x-prod.home.svc.cluster.local'],
  ['db.prod.svc.cluster.local.', 'db-x-prod.home.svc.cluster.local.'],
  ['DB.Prod.SVC.Cluster.Local', 'db-x-prod.home.svc.cluster.local'],
  ['db.prod.svc.corp.example', 'db-x-prod.home.svc.corp.example'],
  ['queue-0.queue.stock.svc.cluster.local', 'queue-0.queue-x-stock.home.svc.cluster.local'],
  ['svc.svc.svc', 'svc-x-svc.home.svc'],
  ['db', 'db-x-shop.home.svc'],
  ['queue.stock', 'queue-x-stock.home.svc'],
  ['queue-0.queue.stock', 'queue-0.queue-x-stock.home.svc'],
  ['queue-0.queue.qa', 'queue-0.queue-x-qa.home.svc'],
  ['queue.info', 'queue-x-info.home.svc'],
  ['queue.example', 'queue-x-example.home.svc'],
  ['kubernetes.default', 'kubernetes.default.'],
  ['db-0.db.prod', 'db-0.db.prod.'],
  ['db.qa', 'db.qa.'],
])('the DNS name %s is %s on the host', (name, translated) => {
  const expected = hasHostNamespaces() ? translated.replace(/-x-(\w+)\.home/, '.team-$1') : translated;
  expect(translateDnsName(name, tenantWith('corp.example'))).toBe(expected);
});

test.each([
  'billing.eu.svc.example.test',
  'db.prod.svc.corp.example',
  'db.prod.svc.cluster.local.example.com',
  'example.com',
  'db.example.test',
  'login.company.de',
  'queue.stock.',
  '192.0.2.1',
  '[2001:db8::1]',
  '',
])('the outside name "%s" is left as it is', (name) => {
  expect(translateDnsName(name, tenantWith('cluster.local'))).toBe(name);
});
