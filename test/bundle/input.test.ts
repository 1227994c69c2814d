import { symlinkSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { parseYaml } from '../../src/yaml/documents.js';
import { createLogger } from '../../src/runtime/log.js';
import { vcsync } from '../support/program.js';
import { startWebhook } from '../support/webhook.js';
import { useClusters } from '../support/world.js';
import { actionsOf, configMap, folderOf, newBundle, objectOf, rulesFlags, textOf, widgetCrd } from './fixtures.js';

const world = useClusters({ api: {} });
const RECREATE_ALL = { replaceRules: [{ match: {}, strategy: 'recreate' }] };
const head = (kind: string, name: string, apiVersion = 'v1') =>
  `apiVersion: ${apiVersion}\nkind: ${kind}\nmetadata:\n  name: ${name}\n`;

describe('a source', () => {
  it('is a folder read at any depth, in any case and encoding, less hidden and other files', async () => {
    const bundle = await newBundle(world.api);
    const folder = folderOf({
      'a.YAML': Buffer.from(`\ufeff${head('ConfigMap', 'a').replaceAll('\n', '\r\n')}`, 'utf16le'),
      'deep/er/b.yml': [{ apiVersion: 'v1', kind: 'List', items: [configMap('b1'), configMap('b2')] }],
      'deep/c.Json': [{ apiVersion: 'v1', kind: 'ConfigMapList', items: [{ metadata: { name: 'c' } }] }],
      '.github/ci.yaml': 'on: push',
      'README.md': '# Manifests',
    });
    symlinkSync(folder, `${folder}/deep/loop`);
    const extra = `${folderOf({ rendered: [configMap('d')] })}/rendered`;
    const result = await bundle.command(['-f', folder, '-f', extra, '-f', '-', '-o', 'json'], textOf([configMap('e')]));
    expect(actionsOf(result.json)).toEqual(['a', 'c', 'b1', 'b2', 'd', 'e'].map((name) => `create ConfigMap ${name}`));
  });

  it('may repeat a key inside an object, as for kubectl, with a warning', async () => {
    const bundle = await newBundle(world.api);
    const report = await bundle.apply(`${head('ConfigMap', 'c')}data:\n  a: one\n  a: two\n`);
    expect(report.warnings).toEqual(['<stdin>:7: the key "a" is already set on line 6; keep one']);
    expect((await bundle.get('configmaps', 'c')).data).toEqual({ a: 'two' });
  });
});

describe('a fault that needs no write to find', () => {
  it('is reported with every other, by file, line and field, and nothing is written', async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([configMap('live')]);
    await bundle.writes();
    const pod = (name: string, container: string) =>
      `${head('Pod', name)}spec:\n  containers:\n    - name: c\n      ${container}\n`;
    const samples: Record<string, [text: string, complaint: string]> = {
      'broken.yaml': ['a: 1\nb: [\n', '2: '],
      'scalar.yaml': ['the render has failed', '1: this is no Kubernetes object'],
      'kindless.yaml': [
        'apiVersion: v1\nKind: ConfigMap\nmetadata: {name: a}',
        '1: kind is missing; "Kind" may be a typo for "kind"',
      ],
      'nameless.yaml': [
        'apiVersion: v1\nkind: Pod\nmetadata:\n  generateName: a-',
        '3: metadata.name is missing; generateName cannot',
      ],
      'numeric.yaml': [head('ConfigMap', '404'), '4: metadata.name must be a string, not a number; quote it'],
      'slash.yaml': [head('ConfigMap', 'a/b'), '4: metadata.name cannot be'],
      'kind.yaml': [
        head('ConfigMpa', 'a'),
        '2: the cluster does not serve the kind ConfigMpa in v1; did you mean "ConfigMap"?',
      ],
      'version.yaml': [
        head('Deployment', 'a', 'extensions/v1beta1'),
        '2: the cluster does not serve the kind Deployment in extensions/v1beta1; did you mean apps/v1?',
      ],
      'twice.yaml': [
        `${head('ConfigMap', 'twin')}---\n${head('ConfigMap', 'twin')}  namespace: ${bundle.name}`,
        `9: ConfigMap ${bundle.name}/twin is also at `,
      ],
      'joined.yaml': [
        head('ConfigMap', 'one') + head('ConfigMap', 'two'),
        '6: the key "kind" is already set on line 2; keep one, or put "---"',
      ],
      'list.yaml': ['apiVersion: v1\nkind: List\nitmes: []', '1: a List needs a list under items'],
      'record.yaml': [
        head('Secret', bundle.recordName),
        `4: Secret ${bundle.name}/${bundle.recordName} is this bundle's own record`,
      ],
      'kustomization.yaml': ['resources: [a.yaml]', '1: this is a kustomization'],
      'slip.yaml': [
        pod('a', 'imagePulPolicy: Never'),
        `8: Pod ${bundle.name}/a: spec.containers[0].imagePulPolicy is not a known field; did you mean "imagePullPolicy"?`,
      ],
      'indent.yaml': [
        pod('b', 'volumes: []'),
        `8: Pod ${bundle.name}/b: spec.containers[0].volumes is not a known field; there is one under spec`,
      ],
      'type.yaml': [
        pod('c', 'env: [{name: PORT, value: 80}]'),
        `8: Pod ${bundle.name}/c: spec.containers[0].env[0].value must be a string, not a number; quote it`,
      ],
      'port.yaml': [
        pod('d', 'ports: [{containerPort: "80"}]'),
        `8: Pod ${bundle.name}/d: spec.containers[0].ports[0].containerPort must be a number, not a string; remove the quotes`,
      ],
      'memory.yaml': [
        pod('e', 'resources: {limits: {memory: 1GB}}'),
        `8: Pod ${bundle.name}/e: spec.containers[0].resources.limits.memory must be a quantity`,
      ],
      'dash.yaml': [
        pod('f', 'env: {name: A}'),
        `8: Pod ${bundle.name}/f: spec.containers[0].env must be a list, not a map`,
      ],
      'labels.yaml': [
        `${head('ConfigMap', 'g')}  labels: {on-call: yes}`,
        `5: ConfigMap ${bundle.name}/g: metadata.labels.on-call must be a string, not a boolean`,
      ],
    };
    const folder = folderOf({
      'sound.yaml': [configMap('sound')],
      ...Object.fromEntries(Object.entries(samples).map(([name, [text]]) => [name, text])),
    });
    const { status, stdout, stderr } = await bundle.command(['-f', folder, '--prune', ...rulesFlags(RECREATE_ALL)]);
    expect([status, stdout]).toEqual([2, '']);
    for (const [name, [, complaint]] of Object.entries(samples))
      expect.soft(stderr).toContain(`${folder}/${name}:${complaint}`);
    expect(await bundle.writes()).toEqual([]);
  });

  it("is found in a custom resource by the bundle's own CRD", async () => {
    const bundle = await newBundle(world.api);
    const group = `${bundle.name}.test`;
    const widgets = [
      objectOf(`${group}/v1`, 'Widget', 'a', { spec: { sise: 1 } }),
      objectOf(`${group}/v2`, 'Widget', 'b'),
      objectOf(`${group}/v1`, 'Widgte', 'c'),
    ];
    const { status, stderr } = await bundle.run([widgetCrd(group), ...widgets]);
    expect([status, ...stderr.trim().split('\n')]).toEqual([
      2,
      expect.stringContaining('spec.sise is not a known field; did you mean "size"?'),
      expect.stringContaining('serves v1, not v2'),
      expect.stringContaining('did you mean "Widget"?'),
    ]);
    expect(await bundle.writes()).toEqual([]);
  });

  it("quotes none of a Secret's values, with --validate warn too", async () => {
    const bundle = await newBundle(world.api);
    const text = `${head('Secret', 'login')}data:\n  password: hunter2\nstringData:\n  pin: 90817263\ntoken: swordfish\n`;
    const { status, stdout, stderr } = await bundle.run(text, '--validate', 'warn');
    expect(status).toBe(2);
    expect(stderr).toMatch(/:6: .* data.password must be base64.*\n.*:8: .* stringData.pin must be a string/);
    expect((stdout + stderr).replaceAll(bundle.name, '')).not.toMatch(/hunter2|90817263|swordfish/);
  });

  it.each([
    ['stringData: {password:hunter2}', ':5: Secret login: stringData has an entry that is not `key: value`'],
    ['data: {password=hunter2}', ':5: Secret login: data has an entry that is not `key: value`'],
    ['stringData: {password: abc,hunter2}', 'quote a value that contains a comma'],
    ['stringData: {a: x,hunter2, b: x,hunter2}', 'stringData has an entry that is not `key: value`'],
    ['stringData:\n  password hunter2: x', ':6: Secret login: stringData has a key with characters other than'],
    ['stringData:\n  password:hunter2: 5', 'stringData has a key with characters other than'],
    ['  labels: {}\n  password hunter2: x', 'metadata["(hidden)"] is not a known field'],
    ['hunter2:', ':5: Secret'],
    [
      '---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: b\n    password:hunter2\ndata: {a b: c}',
      'metadata.name must be one word',
    ],
    ['---\napiVersion: v1\nmetadata: {name: b}\nkind: Secret\n  password:hunter2', 'kind must be one word'],
    [
      `---\n${head('Pod', 'p')}spec: {containers: [{name: c, env: [{name: A, value:hunter2}]}]}`,
      'env[0]["value:(hidden)"] is not a known field; put a space after the colon',
    ],
  ])('quotes no value that has become a key: %j', async (text, message) => {
    const bundle = await newBundle(world.api);
    const { status, stdout, stderr } = await bundle.run(head('Secret', 'login') + text, '--dry-run');
    expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
    expect(stdout + stderr).not.toContain('hunter2');
  });

  it('quotes no value that has become a key of a rules file', async () => {
    const bundle = await newBundle(world.api);
    const rules = folderOf({ 'rules.yaml': '{token:hunter2, token:hunter2}', 'one.yaml': '{token:hunter2}' });
    for (const file of ['rules.yaml', 'one.yaml']) {
      const { status, stderr } = await bundle.run([configMap('c')], '--rules', `${rules}/${file}`);
      expect([status, stderr]).toEqual([2, expect.stringContaining('(hidden)')]);
      expect(stderr).not.toContain('hunter2');
    }
  });

  it.each([
    [['--name', 'My App'], '--name: must be 1 to 63 lower-case'],
    [['-n', ''], '--namespace: must be 1 to 63 lower-case'],
    [['--timeout', '30'], '--timeout: has no unit'],
    [['--exit-code'], '--exit-code: needs --dry-run'],
    [['--kubeconfig', 'nowhere'], 'nowhere, does not exist'],
    [['--rules', 'nowhere.yaml'], 'nowhere.yaml: no such file'],
  ])('is bad usage where it is in a flag: %j', async (flags, message) => {
    const bundle = await newBundle(world.api);
    expect(await bundle.run([configMap('c')], ...flags)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(message),
    });
    expect(await bundle.writes()).toEqual([]);
  });

  it('may be a rule that can match nothing', async () => {
    const bundle = await newBundle(world.api);
    const flags = rulesFlags({ replaceRules: [{ match: { bundle: 'another' }, strategy: 'recreate' }] });
    expect(await bundle.run([configMap('c')], ...flags)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('matches nothing'),
    });
    expect(await bundle.writes()).toEqual([]);
  });
});

describe('a manifest that the server refuses', () => {
  it('leaves the live Service as it is under a recreate rule, names its line, and lets the others go on', async () => {
    const bundle = await newBundle(world.api);
    const service = (ports: string) => `${head('Service', 'web')}spec:\n  selector: {app: web}\n  ports: ${ports}\n`;
    await bundle.apply(service('[{port: 80}]'));
    const before = await bundle.get('services', 'web');
    const report = await bundle.apply(`${service('[]')}---\n${head('Secret', 'other')}`, rulesFlags(RECREATE_ALL), 1);
    expect(report.changes).toMatchObject([
      { action: 'refused', fields: ['spec.ports'], source: { file: '<stdin>', line: 7 } },
      { action: 'create', kind: 'Secret' },
    ]);
    expect(await bundle.get('services', 'web')).toEqual(before);
  });

  it('is traced to the line of a list item', async () => {
    const bundle = await newBundle(world.api);
    const ports = '    - {name: a, port: 80}\n    - name: b\n      port: 99999\n      targetPort: 80\n';
    const { stdout } = await bundle.run(`${head('Service', 'web')}spec:\n  ports:\n${ports}`);
    expect(stdout).toMatch(/^! refused Service \S+ \(<stdin>:9\)\n.*spec.ports\[1\].port/);
  });

  it('is reported at its namespace where that does not exist', async () => {
    const bundle = await newBundle(world.api);
    for (const flags of [['--dry-run'], []]) {
      const { changes } = await bundle.apply(`${head('ConfigMap', 'c')}  namespace: nowhere\n`, flags, 1);
      expect(changes).toMatchObject([{ action: 'refused', fields: ['metadata.namespace'], source: { line: 5 } }]);
    }
  });

  it("is not sent where the record's namespace does not exist", async () => {
    const bundle = await newBundle(world.api, { namespaceExists: false });
    const { errors } = await bundle.apply([configMap('c', { metadata: { namespace: 'default' } })], [], 1);
    expect(errors).toEqual([expect.stringContaining("is to hold the bundle's record, does not exist")]);
    expect(await bundle.writes()).toEqual([]);
  });

  it('follows the rule once the user declares the field that a webhook guards in its own words', async () => {
    const bundle = await newBundle(world.api);
    const rule = ({ namespace }: any) =>
      namespace === bundle.name ? { deny: 'the engine is chosen for life' } : undefined;
    await startWebhook(world.api, { resources: ['configmaps'], operations: ['UPDATE'], rule });
    const manifests = (engine: string) => [configMap('db', { data: { engine } })];
    await bundle.apply(manifests('pg'));
    expect(actionsOf(await bundle.apply(manifests('my'), rulesFlags(RECREATE_ALL), 1))).toEqual([
      'refused ConfigMap db',
    ]);
    await bundle.writes();
    await bundle.apply(
      manifests('my'),
      rulesFlags({ ...RECREATE_ALL, immutableFields: [{ kind: 'ConfigMap', fields: ['data.engine'] }] }),
    );
    expect(await bundle.changes()).toEqual(['delete configmaps db', 'create configmaps db']);
  });
});

describe('control characters', () => {
  const TEXT = 'a\u009b31m\u007f\u0085\u202e\u200f\u2028b';
  const RAW = /[\u007f-\u009f\u202e\u200f\u2028]/;

  it('are escaped in text and in JSON, which parses to the same value', async () => {
    const bundle = await newBundle(world.api);
    const role = [objectOf('rbac.authorization.k8s.io/v1', 'Role', TEXT)];
    const json = await bundle.run(role, '--dry-run', '-o', 'json');
    expect(json.json.changes[0].source.name).toBe(TEXT);
    const others = [
      await bundle.run(role, '--dry-run'),
      await bundle.run(role, `--${TEXT}`),
      await bundle.command(['-f', TEXT]),
    ];
    for (const { stdout, stderr } of [json, ...others]) {
      expect(stdout + stderr).toContain('\\u009b');
      expect(stdout + stderr).not.toMatch(RAW);
    }
  });

  it.each(['text', 'json'])('are escaped in a converted config, which reads back the same: %s', async (output) => {
    const stdin = JSON.stringify({ experimental: { deploy: { vcluster: { manifests: `# ${TEXT}\n\ta\n` } } } });
    const { stdout } = await vcsync(['from-vcluster', '-', '-o', output], { stdin });
    expect(stdout).not.toMatch(RAW);
    expect(JSON.stringify(parseYaml(stdout, 'output')[0]?.value)).toContain(JSON.stringify(`# ${TEXT}\n\ta\n`));
  });

  it('are escaped in a log line, which parses to the same value', () => {
    let line = '';
    createLogger('info', (text) => (line = text)).info({ name: TEXT }, TEXT);
    expect(line).not.toMatch(RAW);
    expect(JSON.parse(line)).toMatchObject({ name: TEXT, msg: TEXT });
  });
});

describe('ignoreFields in a rules file', () => {
  it('sets a field at creation, and afterwards leaves it to others', async () => {
    const bundle = await newBundle(world.api);
    const flags = rulesFlags({
      ignoreFields: [
        { kind: 'ConfigMap', fields: ['data.theirs'] },
        { kind: 'Pod', fields: ['spec'] },
      ],
    });
    const manifests = (value: string) => [configMap('c', { data: { ours: value, theirs: value } })];
    expect((await bundle.apply(manifests('1'), flags)).warnings).toEqual([
      'ignoreFields[1] matches none of the manifests',
    ]);
    const live = await bundle.get('configmaps', 'c');
    expect(live.data).toEqual({ ours: '1', theirs: '1' });
    await world.api.patch(live, { data: { theirs: 'edited' } });
    await bundle.expectQuiet(manifests('1'), flags);
    await bundle.apply(manifests('2'), flags);
    expect((await bundle.get('configmaps', 'c')).data).toEqual({ ours: '2', theirs: 'edited' });
  });
});
