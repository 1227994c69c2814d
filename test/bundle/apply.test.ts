import { writeFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { vcsync } from '../support/program.js';
import { startWebhook } from '../support/webhook.js';
import { useClusters } from '../support/world.js';
import {
  actionsOf,
  configMap,
  deployment,
  folderOf,
  namespace,
  newBundle,
  objectOf,
  podTemplate,
  rulesFlags,
  textOf,
  widgetCrd,
} from './fixtures.js';
import { helm, kubectl } from './programs.js';

const world = useClusters({ api: {} });

describe('order', () => {
  it('converges a custom resource that is listed before its CRD and its Namespace, and plans it as a create', async () => {
    const bundle = await newBundle(world.api, { namespaceExists: false });
    const group = `${bundle.name}.test`;
    const manifests = [
      objectOf(`${group}/v1`, 'Widget', 'w', { spec: { size: 1 } }),
      widgetCrd(group),
      namespace(bundle.name),
    ];
    const expected = [
      `create Namespace ${bundle.name}`,
      `create CustomResourceDefinition widgets.${group}`,
      'create Widget w',
    ];
    expect(actionsOf(await bundle.apply(manifests, ['--dry-run', '--exit-code'], 4))).toEqual(expected);
    expect((await bundle.writes()).filter((write) => !write.startsWith('dry '))).toEqual([]);

    expect(actionsOf(await bundle.apply(manifests))).toEqual(expected);
    expect((await bundle.writes()).filter((write) => !write.startsWith('dry '))).toEqual([
      `create namespaces ${bundle.name}`,
      'create record',
      `create customresourcedefinitions widgets.${group}`,
      'create widgets w',
    ]);
    await bundle.expectQuiet(manifests);
  });

  it('lists an object in the record before it creates it', async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([configMap('a')]);
    await bundle.apply([configMap('a'), configMap('b')]);
    expect(await bundle.writes()).toEqual([
      'create record',
      'create configmaps a',
      'update record',
      'create configmaps b',
    ]);
  });

  it('plans a Pod as a create while its account and its class are only planned', async () => {
    const bundle = await newBundle(world.api);
    const spec = { ...podTemplate('p').spec, serviceAccountName: 'runner', priorityClassName: bundle.name };
    const manifests = [
      objectOf('v1', 'Pod', 'p', { spec }),
      objectOf('v1', 'ServiceAccount', 'runner'),
      objectOf('scheduling.k8s.io/v1', 'PriorityClass', bundle.name, { value: 5 }),
    ];
    const planned = actionsOf(await bundle.apply(manifests, ['--dry-run']));
    expect(planned.at(-1)).toBe('create Pod p');
    expect(actionsOf(await bundle.apply(manifests))).toEqual(planned);
  });

  it('stores a field that the same run adds to the CRD, and plans it', async () => {
    const bundle = await newBundle(world.api);
    const group = `${bundle.name}.test`;
    const manifests = (spec: object) => [
      widgetCrd(group, { fields: Object.keys(spec) }),
      objectOf(`${group}/v1`, 'Widget', 'w', { spec }),
    ];
    await bundle.apply(manifests({ size: 1 }));
    const wider = manifests({ size: 1, depth: 2 });
    expect((await bundle.apply(wider, ['--dry-run'])).changes[1]).toMatchObject({
      action: 'patch',
      fields: ['spec.depth'],
    });
    await bundle.apply(wider);
    expect((await bundle.get(`widgets.${group}`, 'w')).spec).toEqual({ size: 1, depth: 2 });
    await bundle.expectQuiet(wider);
  });

  it('refuses a custom resource whose field the CRD in the cluster would drop, where that CRD is not ours', async () => {
    const bundle = await newBundle(world.api);
    const group = `${bundle.name}.test`;
    await (await newBundle(world.api)).apply([widgetCrd(group)]);
    const widget = objectOf(`${group}/v1`, 'Widget', 'w', { spec: { depth: 2 } });
    const report = await bundle.apply([widgetCrd(group, { fields: ['depth'] }), widget], [], 1);
    expect(report.changes).toMatchObject([{ action: 'blocked' }, { action: 'refused', fields: ['spec.depth'] }]);
    expect(await bundle.changes()).toEqual([]);
  });
});

describe('a second apply', () => {
  it('finds no difference in a claim template without apiVersion and kind, or in the spelling of CPU', async () => {
    const bundle = await newBundle(world.api);
    const set = (request: unknown, limit: unknown) => [
      objectOf('apps/v1', 'StatefulSet', 'db', {
        spec: {
          selector: { matchLabels: { app: 'db' } },
          template: podTemplate('db', { resources: { requests: { cpu: request }, limits: { cpu: limit } } }),
          volumeClaimTemplates: [
            {
              metadata: { name: 'data' },
              spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
            },
          ],
        },
      }),
    ];
    await bundle.apply(set(0.5, '1000m'));
    await bundle.expectQuiet(set(0.5, '1000m'));
    await bundle.expectQuiet(set('500m', 1));
  });

  it("removes a field that was dropped, and leaves another manager's alone", async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([configMap('c', { data: { kept: '1', dropped: '2' } })]);
    const { metadata } = await world.api.patch(await bundle.get('configmaps', 'c'), { data: { theirs: '3' } });
    await bundle.writes();
    await bundle.apply([configMap('c', { data: { kept: '1' } })]);
    expect(await bundle.writes()).toEqual(['patch configmaps c']);
    const live = await bundle.get('configmaps', 'c');
    expect([live.metadata.uid, live.data]).toEqual([metadata.uid, { kept: '1', theirs: '3' }]);
  });

  it('sends nothing for what is blocked or ignored, until --retry', async () => {
    const bundle = await newBundle(world.api);
    const manifests = (value: string) =>
      ['blocked', 'ignored'].map((name) => configMap(name, { immutable: true, data: { value } }));
    const rules = rulesFlags({ replaceRules: [{ match: { name: 'ignored' }, strategy: 'ignore' }] });
    await bundle.apply(manifests('1'), rules);
    await bundle.apply(manifests('2'), rules, 3);
    expect(actionsOf(await bundle.expectQuiet(manifests('2'), rules, 3))).toEqual(['blocked ConfigMap blocked']);
    await bundle.apply(manifests('2'), [...rules, '--retry'], 3);
    expect(await bundle.writes()).toContain('dry patch configmaps blocked');
  });

  it('sends again what the server refused', async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([configMap('c')]);
    const rule = ({ namespace }: any) => (namespace === bundle.name ? { deny: 'frozen for the audit' } : undefined);
    const webhook = await startWebhook(world.api, { resources: ['configmaps'], rule });
    const edited = [configMap('c', { data: { a: '1' } })];
    expect((await bundle.apply(edited, [], 1)).changes[0].reason).toContain('frozen for the audit');
    await webhook.remove();
    expect(actionsOf(await bundle.apply(edited))).toEqual(['patch ConfigMap c']);
  });
});

describe('ownership', () => {
  it('marks an object, and names the record, in the stored format', async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([deployment('web'), namespace(`${bundle.name}-x`)]);
    const { name } = bundle;
    const [web, space] = [await bundle.get('deployments', 'web'), await bundle.get('namespaces', `${name}-x`)];
    expect(web.metadata.labels).toEqual({ 'vcsync.io/bundle': name });
    expect(web.metadata.annotations['vcsync.io/member']).toBe(`${name}/${name}/Deployment.apps/${name}/web`);
    expect(space.metadata.annotations['vcsync.io/member']).toBe(`${name}/${name}/Namespace//${name}-x`);
    expect(await bundle.inventory()).toEqual([`deployments.apps/${name}/web`, `namespaces/${name}-x`]);
    expect((await bundle.get('secrets', `vcsync.bundle.${name}`)).type).toBe('vcsync.io/record');
  });

  it('takes over what kubectl applied only with --adopt, and then changes no Pod template', async () => {
    const bundle = await newBundle(world.api);
    const manifests = [deployment('web', { container: { resources: { requests: { cpu: 0.5 } } } })];
    await kubectl(world.api, ['apply', '-n', bundle.name, '-f', '-'], textOf(manifests));
    const before = await bundle.get('deployments', 'web');
    expect(actionsOf(await bundle.apply(manifests, [], 3))).toEqual(['blocked Deployment web']);
    expect(await bundle.changes()).toEqual([]);

    expect(actionsOf(await bundle.apply(manifests, ['--adopt']))).toEqual(['adopt Deployment web']);
    const after = await bundle.get('deployments', 'web');
    expect([after.metadata.uid, after.spec]).toEqual([before.metadata.uid, before.spec]);
    await bundle.expectQuiet(manifests);
  });

  it("never takes another bundle's object, nor that of a namesake whose record is elsewhere", async () => {
    const [first, second] = [await newBundle(world.api), await newBundle(world.api)];
    const shared = [configMap('c', { metadata: { namespace: first.name } })];
    await first.apply(shared);
    for (const name of [second.name, first.name]) {
      const { changes } = await second.apply(shared, ['--adopt', '--name', name], 3);
      expect(changes[0].reason).toContain(`the bundle ${first.name}, whose record is in the namespace ${first.name}`);
    }
    expect((await second.changes()).filter((write) => write.includes('configmaps'))).toEqual([]);
  });

  it('does not own an object that merely has the marks of another', async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([configMap('c')]);
    const { labels, annotations } = (await bundle.get('configmaps', 'c')).metadata;
    const metadata = { namespace: bundle.name, labels, annotations };
    await world.api.create(configMap('copy', { metadata }));
    await world.api.create(objectOf('v1', 'ServiceAccount', 'c', { metadata }));
    await bundle.writes();
    const report = await bundle.apply(
      [configMap('c'), configMap('copy'), objectOf('v1', 'ServiceAccount', 'c')],
      [],
      3,
    );
    expect(actionsOf(report)).toEqual(['blocked ConfigMap copy', 'blocked ServiceAccount c']);
    await bundle.apply([configMap('c')], ['--prune']);
    expect(await bundle.changes()).toEqual([]);
  });

  it('takes the output of kubectl get as a manifest, with no write for its server fields', async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([configMap('c', { data: { a: '1' } }), deployment('web')]);
    const dump = await kubectl(world.api, [
      'get',
      'configmaps,deployments',
      '-n',
      bundle.name,
      '-o',
      'yaml',
      '--show-managed-fields',
    ]);
    await bundle.expectQuiet(dump.replace(/uid: \S+/g, 'uid: another'));
  });

  it("makes a new Job from the export of one, without the old one's selector and owner", async () => {
    const [from, to] = [await newBundle(world.api), await newBundle(world.api)];
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: 'elsewhere' }];
    const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image: 'a:1' }] } };
    const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'j', ownerReferences }, spec: { template } };
    await from.apply([job]);
    expect((await world.api.get('jobs', from.name, 'j')).metadata.ownerReferences).toEqual(ownerReferences);
    const dump = (await kubectl(world.api, ['get', 'job', 'j', '-n', from.name, '-o', 'yaml'])).replaceAll(
      from.name,
      to.name,
    );
    await to.apply(dump);
    expect((await world.api.get('jobs', to.name, 'j')).metadata).not.toHaveProperty('ownerReferences');
    await to.expectQuiet(dump);
  });

  it("finds its cluster by KUBECONFIG, and its namespace by the context's", async () => {
    const { name, kubeconfig } = await newBundle(world.api);
    const result = await vcsync(['apply', '-f', '-', '--name', name], {
      stdin: textOf([configMap(name)]),
      env: { KUBECONFIG: kubeconfig },
    });
    expect(result.stdout).toBe(`+ create ConfigMap default/${name} (<stdin>:1)\n\n1 created, 0 unchanged.\n`);
    expect(await world.api.get('secrets', 'default', `vcsync.bundle.${name}`)).toBeDefined();
  });
});

describe('create-only', () => {
  const login = (password: string, mark = 'true') => [
    objectOf('v1', 'Secret', 'login', {
      metadata: { annotations: { 'vcsync.io/create-only': mark } },
      immutable: true,
      stringData: { password },
    }),
  ];

  it('is never updated or replaced, whatever the rules, until the annotation says "false"', async () => {
    const bundle = await newBundle(world.api);
    const rules = rulesFlags({ replaceRules: [{ match: {}, strategy: 'recreate' }] });
    await bundle.apply(login('first'), rules);
    expect(await bundle.expectQuiet(login('second', ''), rules)).toMatchObject({ unchanged: 1, notes: [] });
    expect(actionsOf(await bundle.apply(login('second', 'false'), rules))).toEqual(['replace Secret login']);
  });

  it('is only marked by --adopt', async () => {
    const bundle = await newBundle(world.api);
    const before = await world.api.create(
      objectOf('v1', 'Secret', 'login', { metadata: { namespace: bundle.name }, stringData: { password: 'theirs' } }),
    );
    await bundle.apply(login('ours'), [], 3);
    expect(actionsOf(await bundle.apply(login('ours'), ['--adopt']))).toEqual(['adopt Secret login']);
    const after = await bundle.get('secrets', 'login');
    expect([after.metadata.uid, after.data, after.immutable]).toEqual([before.metadata.uid, before.data, undefined]);
    await bundle.expectQuiet(login('ours'));
  });
});

describe('a chart', () => {
  it('is applied from helm template, without its hooks, and keeps its generated password', async () => {
    const bundle = await newBundle(world.api);
    const chart = `${folderOf({})}/shop`;
    await helm('create', chart);
    const secret = `apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\n  annotations: {vcsync.io/create-only: "true"}\nstringData:\n  password: {{ randAlphaNum 20 | quote }}\n`;
    writeFileSync(`${chart}/templates/secret.yaml`, secret);
    const render = async (...flags: string[]) => helm('template', 'shop', chart, '-n', bundle.name, ...flags);

    const first = await bundle.apply(await render('--set', 'autoscaling.enabled=true'));
    expect(first.changes.map(({ kind }: any) => kind)).toEqual([
      'ServiceAccount',
      'Secret',
      'Service',
      'Deployment',
      'HorizontalPodAutoscaler',
    ]);
    expect(first.warnings).toEqual([
      expect.stringMatching(/^<stdin>:\d+: Pod shop-test-connection is a Helm hook \(test\)/),
    ]);
    await bundle.expectQuiet(await render('--set', 'autoscaling.enabled=true'));

    await bundle.apply(await render('--set', 'image.tag=2'), ['--prune']);
    expect(await bundle.changes()).toEqual(['patch deployments shop', 'delete horizontalpodautoscalers shop']);
  });
});
