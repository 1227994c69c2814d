import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { dnsLabelSchema } from '../../src/config/schema-parts.js';
import { hostNamespacesSchema } from '../../src/config/host-namespaces-schema.js';
import { derivedTenantName, tenantId } from '../../src/operator/api/identity.js';
import { classRevision, isOfSameClass } from '../../src/operator/api/tenant-class.js';
import { CHART_DEFAULTS, classOf, resolve } from './fixtures.js';

const SEED = { seed: 19, numRuns: 200 };
/** This name is in the labels of the copies on the host, so it must never change. */
const NAME = 'team-a-shop-qtspbu60ef4e';
const IMAGE = { repository: 'registry.example.com/vcsync', tag: '7' };
const refused = (reason: string, words: string) => ({
  type: 'refused',
  reason,
  message: expect.stringContaining(words),
});
const images = (version: string) => ({
  controlPlane: {
    apiServer: { image: `registry.example.com:5000/kube-apiserver:${version}` },
    controllerManager: { image: `registry.example.com:5000/kube-controller-manager:${version}` },
  },
});

describe("a Tenant's values", () => {
  it("are the operator's image and a name of its own, if the class has none", () => {
    expect(resolve({}).values).toEqual({ image: IMAGE, tenant: { name: NAME } });
  });

  it('merge the version and then the size over the class, and keep a null for Helm', () => {
    const allow = {
      versions: { new: { replicas: 2, dns: { replicas: 2 } } },
      sizes: { large: { replicas: 3, tolerations: [], quota: { compute: { pods: null } } } },
    };
    const values = { replicas: 1, dns: { enabled: true }, tolerations: [{ key: 'a' }] };
    expect(resolve({ version: 'new', size: 'large' }, { values, allow }).values).toMatchObject({
      replicas: 3,
      dns: { enabled: true, replicas: 2 },
      tolerations: [],
      quota: { compute: { pods: null } },
    });
  });

  it("do not give the operator's tag to an image of the class's own", () => {
    expect(resolve({}, { values: { image: { repository: 'own' } } }).values.image).toEqual({ repository: 'own' });
    expect(resolve({}, { values: { image: { tag: '8' } } }).values.image).toEqual({ ...IMAGE, tag: '8' });
  });

  it('delete data and sleep only if the Tenant says so', () => {
    expect(resolve({ sleep: false, deletionPolicy: 'KeepData' }).values).toEqual(resolve({}).values);
    expect(resolve({ sleep: true, deletionPolicy: 'DeleteData' }).values).toMatchObject({
      sleep: true,
      uninstall: { deleteData: true },
    });
  });

  it("fill the class's placeholders, and leave the Tenant's own text alone", () => {
    const values = { controlPlane: { extraNames: ['$(TENANT_NAME).$(TENANT_NAMESPACE).example.com', '$(OTHER)'] } };
    const bundles = [{ name: 'own', source: { inline: '# $(TENANT_NAME) {{ fail "x" }}' } }];
    expect(resolve({ bundles }, { values, allow: { bundles: { inline: true } } }).values).toMatchObject({
      controlPlane: { extraNames: ['shop.team-a.example.com', '$(OTHER)'] },
      tenant: { bundles },
    });
  });

  it("accept the chart's own values.yaml as a class", () => {
    expect(resolve({}, { values: CHART_DEFAULTS }).values.tenant.name).toBe(NAME);
  });

  it.each([
    [{ version: '1.34' }, {}, 'NotAllowedByClass', 'it offers none'],
    [{ size: 'huge' }, { allow: { sizes: { small: {} } } }, 'NotAllowedByClass', 'use one of small'],
    [{ size: 'constructor' }, { allow: { sizes: {} } }, 'NotAllowedByClass', 'does not offer constructor'],
    [{ adopt: true }, {}, 'NotAllowedByClass', 'allow.adoption'],
    [{ values: { quota: { enabled: false } } }, {}, 'InvalidSpec', 'values'],
    [{ size: 'huge' }, { namespaceSelector: { matchLabels: { a: 'b' } } }, 'NamespaceNotAllowed', 'namespaceSelector'],
    [{}, { values: { tenant: { name: 'all' } } }, 'InvalidClass', 'spec.values.tenant.name cannot be set'],
    [{}, { allow: { sizes: { s: { fullnameOverride: 'all' } } } }, 'InvalidClass', 'sizes.s.fullnameOverride'],
    [{}, { values: { enabled: false } }, 'InvalidClass', 'enabled cannot be set'],
    [{}, { values: { uninstall: { deleteData: true } } }, 'InvalidClass', 'deletionPolicy'],
    [{}, { values: { controlPlane: { enabled: false } } }, 'InvalidClass', 'controlPlane.enabled'],
    [{}, { values: { tenant: { hostNamespaces: { pattern: 'team-*' } } } }, 'InvalidClass', '$(TENANT_ID)'],
    [{}, { values: { tenant: { hostNamespaces: { pattern: '$(TENANT_NAME)-*' } } } }, 'InvalidClass', 'share'],
    [{}, { allow: { bundles: { urls: ['https://u:p@git.example.com'] } } }, 'InvalidClass', 'urls[0]'],
  ])('are refused for the Tenant %j of the class %j', (spec, classSpec, reason, words) => {
    expect(resolve(spec, classSpec)).toEqual(refused(reason, words));
  });

  it('are given in a namespace that the selector matches', () => {
    expect(resolve({}, { namespaceSelector: { matchLabels: { a: 'b' } } }, { labels: { a: 'b' } }).type).toBe('values');
  });
});

describe("a Tenant's bundles", () => {
  const urls = ['https://git.example.com/platform/', 'oci://registry.example.com/charts'];
  const open = { urls, renderers: ['helm', 'kustomize'], inline: true };
  const url = 'https://git.example.com/platform/shop.git';
  const withSource = (source: object, bundles: object = open, more: object = {}) =>
    resolve({ bundles: [{ name: 'shop', source, ...more }] }, { allow: { bundles } });

  it.each([url, 'https://git.example.com/platform', 'https://GIT.example.com:443/platform/a/b/'])(
    'may use %s',
    (url) => {
      expect(withSource({ git: { url } }).values.tenant.bundles).toEqual([{ name: 'shop', source: { git: { url } } }]);
    },
  );

  it.each([
    'https://git.example.com.other.example/platform/a',
    'https://git.example.com/platform-other/a',
    'https://git.example.com/other/platform',
    'https://git.example.com:8443/platform/a',
    'https://git.example.com./platform/a',
    'http://git.example.com/platform/a',
    'https://git.example.com@other.example/platform/a',
    'https://user:hunter2@git.example.com/platform/a',
    'https://git.example.com\\@other.example/platform/a',
    'https://git.example.com/platform/../other',
    'https://git.example.com/platform/..',
    'https://git.example.com/platform/%2e%2e/other',
    'https://git.example.com/platform/..%2fother',
    'https://git.example.com/platform/..;/other',
    'https://git.example.com/platform/..\\other',
    'https://git.example.com/platform/.\t./other',
    'https://git.example.com/platform//a',
    'https://git.example.com/platform/a?x',
    'https://git.example.com/platform/a#x',
    'https://git.example.com/platform/a\n',
    'https://git。example.com/platform/a',
    ' https://git.example.com/platform/a',
    'git@git.example.com:platform/a',
    'ssh://git.example.com/platform/a',
    'file:///etc/vcsync',
    '/etc/vcsync',
    '../config.yaml',
    'ext::program',
  ])('may not use %j, which the refusal does not quote', (url) => {
    for (const source of [{ git: { url } }, { chart: { repository: url, name: 'a' } }]) {
      const { type, message } = withSource(source);
      expect(type).toBe('refused');
      expect(message).toMatch(/^spec.bundles\[0].source.(git.url|chart.repository) /);
      expect(message).not.toContain(url);
    }
  });

  it('stay below an allowed URL, whatever text follows it', () => {
    const pieces = ['/', '/', 'a', '.', '..', '%2e', '%2f', '\\', '@', ':', ';', '?', '#', '\t', '-'];
    let accepted = 0;
    fc.assert(
      fc.property(fc.array(fc.constantFrom(...pieces), { maxLength: 6 }), (rest) => {
        const text = `https://git.example.com/platform${rest.join('')}`;
        if (withSource({ git: { url: text } }).type === 'refused') return;
        accepted++;
        expect(new URL(text).href).toBe(text);
        expect(text).toMatch(/^https:\/\/git\.example\.com\/platform(\/[-a./]*)?$/);
      }),
      SEED,
    );
    expect(accepted).toBeGreaterThan(10);
  });

  it.each([
    [{ path: '/pki' }, 'path'],
    [{ git: { url, passwordFile: '/pki/client.key' } }, 'passwordFile'],
    [{ git: { url, submodules: true } }, 'submodules'],
    [{ git: { url, path: 'a/../../b' } }, 'must stay inside the source'],
    [{ git: { url, path: '/pki' } }, 'must stay inside the source'],
    [{ git: { url, ref: 'a b' } }, 'name of a branch'],
    [{ git: { url }, kustomize: { path: '../..' } }, 'must stay inside the source'],
    [{ git: { url }, helm: { valuesFiles: ['a.yaml'] } }, 'valuesFiles'],
    [{ git: { url }, helm: {}, dependencyRepositories: [] }, 'dependencyRepositories'],
    [{ chart: { repository: urls[1], name: '../other' } }, 'name of a chart'],
    [{ chart: { repository: urls[1], name: 'a', plainHttp: true } }, 'plainHttp'],
    [{ git: { url }, inline: '' }, 'exactly one'],
    [{ inline: 'a\n\u2028b' }, 'line break'],
    [{ git: { url }, helm: { values: { a: [{ '<<': 1 }] } } }, 'has a key "<<"'],
    [{ git: { url }, helm: { values: JSON.parse('{"__proto__":{}}') } }, 'is not a valid key'],
  ])('may not have the source %j', (source, words) => {
    expect(withSource(source)).toEqual(refused('InvalidSpec', words));
  });

  it.each([
    [{ git: { url } }, {}, 'no allow.bundles.urls'],
    [{ inline: '' }, { urls }, 'allow.bundles.inline'],
    [{ chart: { repository: urls[1], name: 'a' } }, { urls }, 'helm under'],
    [{ git: { url }, helm: {} }, { urls, renderers: ['kustomize'] }, 'helm under'],
    [{ git: { url }, kustomize: {} }, { urls, renderers: ['helm'] }, 'kustomize under'],
  ])('may have the source %j only if the class allows it', (source, allowed, words) => {
    expect(withSource(source, allowed)).toEqual(refused('NotAllowedByClass', words));
    expect(withSource(source).type).toBe('values');
  });

  it("follow the class's bundles, and can neither take their names nor their objects", () => {
    const ofClass = { name: 'policy', source: { inline: '' } };
    const classSpec = { values: { tenant: { bundles: [ofClass] } }, allow: { bundles: open } };
    const named = (name: string, more = {}) => resolve({ bundles: [{ ...ofClass, name, ...more }] }, classSpec);
    expect(named('own').values.tenant.bundles.map(({ name }: any) => name)).toEqual(['policy', 'own']);
    for (const name of ['policy', 'coredns']) expect(named(name)).toEqual(refused('NotAllowedByClass', 'another name'));
    expect(named('own', { adopt: 'always' })).toEqual(refused('InvalidSpec', 'adopt'));
  });
});

describe("a Tenant's identity", () => {
  const classSpec = { values: { tenant: { hostNamespaces: { pattern: 't-$(TENANT_ID)-*' } } } };
  const installed = { tenantName: 'legacy', hostNamespacePattern: 'legacy-*' };

  it('is valid and distinct, also where the namespace and the name join to the same text or are cut short', () => {
    const word = fc.stringMatching(/^[a-z]{1,12}$/);
    fc.assert(
      fc.property(word, word, word, fc.nat(36), (a, b, c, length) => {
        const start = a + 'x'.repeat(length);
        const [one, other] = [
          resolve({}, classSpec, { namespace: `${start}-${b}`, name: c }),
          resolve({}, classSpec, { namespace: start, name: `${b}-${c}` }),
        ].map(({ values }) => values.tenant);
        expect(dnsLabelSchema.parse(one.name)).not.toBe(other.name);
        const { pattern } = hostNamespacesSchema.parse(one.hostNamespaces);
        expect(other.hostNamespaces.pattern.startsWith(pattern.slice(0, -1))).toBe(false);
      }),
      SEED,
    );
  });

  it('is that of an adopted release, also once the class no longer allows adoption', () => {
    const kept = { name: 'legacy', hostNamespaces: { pattern: 'legacy-*' } };
    const adopting = { ...classSpec, allow: { adoption: true } };
    expect(resolve({ adopt: true }, adopting, { installed }).values.tenant).toEqual(kept);
    expect(resolve({ adopt: true }, classSpec, { installed, status: installed }).values.tenant).toEqual(kept);
    expect(resolve({}, classSpec, { status: installed }).values.tenant).toEqual(kept);
  });

  it("is never taken from the namespace's objects without an adoption, or after one", () => {
    expect(resolve({}, classSpec, { installed })).toEqual(refused('ImmutableSetting', 'spec.adopt'));
    const status = { tenantName: derivedTenantName({ namespace: 'team-a', name: 'shop' }) };
    expect(resolve({ adopt: true }, { allow: { adoption: true } }, { installed, status }).type).toBe('refused');
  });

  it('keeps its host namespaces when the class changes', () => {
    const hostNamespacePattern = `old-${tenantId({ namespace: 'team-a', name: 'shop' })}-*`;
    const cannotMove = refused('ImmutableSetting', 'cannot move');
    expect(resolve({}, classSpec, { status: { tenantName: NAME } })).toEqual(cannotMove);
    expect(resolve({}, classSpec, { status: { tenantName: NAME, hostNamespacePattern } })).toEqual(cannotMove);
    expect(resolve({}, {}, { status: installed })).toEqual(cannotMove);
  });
});

describe('an upgrade', () => {
  const upgrade = (from: string, to: string) => [
    resolve({}, { values: images(to) }, { status: { kubernetesVersion: from } }),
    resolve({ version: 'v' }, { allow: { versions: { v: images(to) } } }, { installed: { kubernetesVersion: from } }),
  ];

  it.each([
    ['v1.33.4', 'v1.33.1', undefined],
    ['v1.9.0', 'v1.10.0-eks.1', undefined],
    ['v1.33.4', `v1.34.0@sha256:${'0'.repeat(64)}`, undefined],
    ['latest', 'v1.34.0', undefined],
    ['v1.32.4', 'v1.34.0', 'upgrade to 1.33 first'],
    ['v1.34.0', 'v1.33.9', 'is a downgrade'],
    ['v1.34.0', 'v2.35.0', 'skips a minor version'],
    ['v1.34.0', 'latest', 'cannot be checked'],
  ])('from %s to %s is judged alike for the Tenant and the class', (from, to, words) => {
    for (const result of upgrade(from, to))
      expect(result).toMatchObject(words ? refused('UpgradeRefused', words) : { type: 'values' });
  });

  it('is allowed exactly to the same or the next minor version', () => {
    const minor = fc.integer({ min: 7, max: 12 });
    fc.assert(
      fc.property(minor, minor, fc.nat(20), fc.nat(20), (from, to, a, b) => {
        for (const { type } of upgrade(`v1.${from}.${a}`, `v1.${to}.${b}`))
          expect(type).toBe(to === from || to === from + 1 ? 'values' : 'refused');
      }),
      SEED,
    );
  });

  it("is checked when the chart's default images change", () => {
    expect(resolve({}, {}, { status: { kubernetesVersion: 'v1.30.0' } })).toEqual(refused('UpgradeRefused', 'skips'));
  });

  it('starts from the version that ran, not from one that was applied during sleep or never came up', () => {
    const situation = { status: { kubernetesVersion: 'v1.33.0' }, installed: { kubernetesVersion: 'v1.34.0' } };
    expect(resolve({}, { values: images('v1.33.0') }, situation).type).toBe('values');
    expect(resolve({}, { values: images('v1.35.0') }, situation).type).toBe('refused');
  });

  it('starts from the version of the kept data, for a Tenant that has not been ready yet', () => {
    const first = resolve(
      { sleep: true },
      { values: images('v1.33.0') },
      { installed: { kubernetesVersion: 'v1.32.0' } },
    );
    const installed = { kubernetesVersion: 'v1.33.0' };
    const status = { tenantName: NAME, kubernetesVersion: first.lastReadyVersion };
    expect(resolve({}, { values: images('v1.34.0') }, { installed, status })).toEqual(
      refused('UpgradeRefused', 'skips'),
    );
    const withoutData = resolve({}, { values: images('v1.34.0') }, { installed, status: { tenantName: NAME } });
    expect(withoutData).toMatchObject({ type: 'values', lastReadyVersion: undefined });
  });

  it('may not leave the controller manager ahead of the API server', () => {
    const values = { controlPlane: { apiServer: images('v1.30.0').controlPlane.apiServer } };
    expect(resolve({}, { values })).toEqual(refused('UpgradeRefused', 'must set both images'));
  });

  const external = (prefix?: string) => ({ etcd: { external: { endpoints: ['https://etcd.example.com'], prefix } } });
  it.each([
    [{}, { replicas: 3 }, 'from one member to three members'],
    [{ replicas: 3 }, { replicas: 1 }, 'from three members to one member'],
    [{}, external(), 'from one member to an external etcd'],
    [external(), { replicas: 3 }, 'from an external etcd to three members'],
    [external(), external('/other'), 'to another key prefix'],
    [external(), { ...external(), replicas: 3 }, undefined],
    [{ replicas: 3 }, { replicas: 3 }, undefined],
  ])('of the control plane %j to %j keeps its etcd', (from, to, words) => {
    const { etcd } = resolve({}, { values: { controlPlane: from } });
    expect(resolve({}, { values: { controlPlane: to } }, { installed: { etcd } })).toMatchObject(
      words ? refused('ImmutableSetting', words) : { type: 'values' },
    );
  });
});

it("a class's revision changes with its values and the operator, and not with who may use it or the rollout", () => {
  const revision = (spec: object, version = '1') => classRevision(classOf(spec), { version });
  expect(isOfSameClass(revision({}), revision({}, '2'))).toBe(true);
  expect(isOfSameClass(revision({}), classRevision(classOf({}, 'other'), {}))).toBe(false);
  const unchanged = { rollout: { maxConcurrent: 9 }, namespaceSelector: {}, allow: { adoption: true }, values: {} };
  expect(revision(unchanged)).toBe(revision({}));
  const changed = [{ values: { a: 1 } }, { allow: { sizes: { a: {} } } }, { allow: { versions: { a: {} } } }];
  expect(new Set([revision({}), revision({}, '2'), ...changed.map((spec) => revision(spec))]).size).toBe(5);
});
