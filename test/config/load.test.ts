import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { homedir, tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { toJSONSchema } from 'zod';
import { InputError } from '../../src/yaml/input-error.js';
import { loadConfig, loadRules } from '../../src/config/load.js';
import { configSchema } from '../../src/config/schema.js';
import { EVERY } from '../../src/json/path.js';

const folder = await mkdtemp(join(tmpdir(), 'vcsync-config-'));
afterAll(() => rm(folder, { recursive: true }));

const HEAD = 'apiVersion: vcsync.io/v1alpha1\nkind: Config\n';
/** Seven lines. What is appended goes into the tenant if it is indented by four. */
const MINIMAL = `${HEAD}tenants:
  - name: team-a
    kubeconfig: team-a.kubeconfig
    hostNamespace: team-a
    preset: none
`;

async function saved(text: string): Promise<string> {
  await writeFile(join(folder, 'file.yaml'), text);
  return relative('.', join(folder, 'file.yaml'));
}

const config = async (text: string) => (await loadConfig(await saved(text))).value;
const rules = async (text: string) => (await loadRules(await saved(text))).value;

async function problems(loading: Promise<unknown>): Promise<string[]> {
  const error = await loading.catch((thrown: unknown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  return (error as InputError).problems.map(({ position, message }) => `${position.line ?? '-'}: ${message}`);
}

it('says what is wrong with a config given as rules, and with two keys that YAML reads as one', async () => {
  expect(await problems(rules(`${HEAD}tenants: []`))).toEqual([expect.stringContaining('not a rules file')]);
  expect(await problems(rules('on: 1\ny: 2'))).toEqual([expect.stringMatching(/^2: .*quote them$/)]);
});

describe('a valid config', () => {
  it('gets every default', async () => {
    const timeouts = { requestTimeout: { ms: 30_000 }, watchTimeout: { ms: 60_000 } };
    expect(await config(MINIMAL)).toEqual({
      apiVersion: 'vcsync.io/v1alpha1',
      kind: 'Config',
      host: timeouts,
      leaderElection: false,
      concurrency: 16,
      tenants: [
        {
          ...timeouts,
          name: 'team-a',
          kubeconfig: join(folder, 'team-a.kubeconfig'),
          hostNamespace: 'team-a',
          preset: 'none',
          brake: { fraction: 0.5, count: 20 },
          limits: { objects: 200_000, bytes: 512 * 2 ** 20 },
          toHost: {},
          fromHost: {},
          bundles: [],
          clusterDomain: 'cluster.local',
          dnsService: 'kube-system/kube-dns',
          scheduling: 'host',
          isolation: {
            allow: {
              privileged: false,
              nodeName: false,
              externalIPs: [],
              endpointRanges: [],
              tolerations: [],
              volumeTypes: [],
              volumeNames: [],
              storageClasses: [],
              ingressClasses: [],
              runtimeClasses: [],
              runtimeHandlers: [],
              priorityClasses: [],
              gatewayClasses: [],
              gateways: [],
            },
            force: { nodeSelector: {}, tolerations: [] },
          },
        },
      ],
      immutableFields: [],
      replaceRules: [],
    });
  });

  it('reads a section with nothing under it as left out', async () => {
    expect(await config(`${MINIMAL}    toHost:\n    brake:\nhost:\nreplaceRules:\n# - x`)).toEqual(
      await config(MINIMAL),
    );
  });

  it('resolves paths against its own folder, and ~ against the home folder', async () => {
    const { host, tenants } = await config(`${MINIMAL}    host: {kubeconfig: ../b}\nhost: {kubeconfig: ~/.kube/c}`);
    expect(tenants[0]!.host!.kubeconfig).toBe(join(folder, '../b'));
    expect(host.kubeconfig).toBe(join(homedir(), '.kube/c'));
  });

  it('turns a resource on with true, nothing or options, and off with false', async () => {
    const written = '{a: true, b: , c: off, d: {naming: keep, hostOwned: ["spec.ports[*].nodePort"]}}';
    const on = {
      naming: 'translate',
      adopt: 'never',
      prune: true,
      onDrift: 'revert',
      hostOwned: [],
      references: [],
      selectors: [],
      patches: [],
    };
    expect((await config(`${MINIMAL}    toHost: ${written}`)).tenants[0]!.toHost).toEqual({
      a: on,
      b: on,
      c: false,
      d: { ...on, naming: 'keep', hostOwned: [['spec', 'ports', EVERY, 'nodePort']] },
    });
  });

  it.each([
    ['127.0.0.1:8080', { host: '127.0.0.1', port: 8080 }],
    [':8080', { port: 8080 }],
    ['"[::1]:0"', { host: '::1', port: 0 }],
  ])('listens on %s', async (written, address) => {
    expect((await config(`${MINIMAL}listen: ${written}`)).listen).toStrictEqual(address);
  });

  it('lets one tenant start from another with a merge key', async () => {
    const first = '&a {name: a, context: a, hostNamespace: shared, preset: none}';
    const { tenants } = await config(`${HEAD}tenants: [${first}, {<<: *a, name: b}]`);
    expect(tenants[1]).toEqual({ ...tenants[0], name: 'b' });
  });

  it('keeps its lines for later checks', async () => {
    const { positionOf } = await loadConfig(await saved(MINIMAL));
    expect(positionOf(['tenants', 0, 'preset']).line).toBe(7);
  });
});

describe('an invalid config', () => {
  const selector = (written: string) => `    toHost: {sc: {selector: ${written}}}`;

  it.each([
    ['concurency: 4', 'concurency is not a known key; did you mean "concurrency"?'],
    ['colour: red', 'the keys here are apiVersion, kind, host'],
    ['toHost: {}', 'it belongs under tenants[0]'],
    ['    replaceRules: []', 'it belongs at the top level'],
    ['    burst: 5', 'it belongs under tenants[0].rateLimit'],
    ['    toHost: {prune: false}', 'indent it under a resource'],
    ['    toHost: {sc: {adopt: ifequal}}', 'sc.adopt must be one of never, ifEqual, always; did you mean "ifEqual"?'],
    ['    toHost: {a.b.io: {prun: true}}', 'toHost["a.b.io"].prun is not a known key; did you mean "prune"?'],
    ['    toHost: {sc: keep}', 'must be true, false or a map of options'],
    ['    toHost: [sc]', 'must be a map, not a list'],
    ['    toHost: {sc: {hostOwned: ["a[0]"]}}', 'hostOwned[0] must be a field path'],
    ['    context: 2024', 'YAML reads it as a number; quote it'],
    ['    host:', 'has no value'],
    ['    requestTimeout: 30', 'has no unit; add one, as in 30s'],
    ['    watchTimeout: 0', 'must be more than 0'],
    ['    brake: {fraction: 50}', 'must be at most 1'],
    ['    preset: none', 'already set on line 7'],
    ['concurrency: "4"', 'remove the quotes'],
    ['concurrency: 0', 'must be at least 1'],
    ['concurrency: 1.5', 'must be a whole number'],
    ['listen: 8080', 'must be HOST:PORT or :PORT'],
    ['listen: :80800', 'must be HOST:PORT or :PORT'],
    [selector('{matchLabels: {shared: true}}'), 'YAML reads it as true; quote it'],
    [selector('{matchLabels: {Example.io/a: b}}'), 'is not a label key'],
    [selector('{matchLabels: {__proto__: b}}'), 'is not a valid key'],
    [selector('{matchLabels: {a: b c}}'), 'is not a label value'],
    [selector('{matchExpressions: [{key: a, operator: In}]}'), 'must list at least one value'],
    [selector('{matchExpressions: [{key: a, operator: Exists, values: [b]}]}'), 'must be left out'],
    ['  - {name: team-a, context: b, hostNamespace: b, preset: none}', 'is also the name of tenants[0]'],
    ['  - {name: Team_B, context: b, hostNamespace: b, preset: none}', 'lower-case letters'],
    ['  - {name: b, context: b, hostNamespace: b}', 'preset is missing; set it to one of none, workloads'],
    ['  - {name: b, hostNamespace: b, preset: none}', 'kubeconfig is missing; set it, or set context'],
    ['  - {name: b, kubeconfg: b, hostNamespace: b, preset: none}', 'did you mean "kubeconfig"?'],
    ['--- {a: 1}', 'a second document'],
  ])('gets one problem, on its line, for %j', async (line, expected) => {
    const found = await problems(config(MINIMAL + line));
    expect(found).toEqual([expect.stringContaining(expected)]);
    expect(found[0]).toMatch(/^8: /);
  });

  it('gets all of its problems at once, in the order of the file', async () => {
    const text = `listen: x\n${MINIMAL}    brake: {count: 0.5}\n  - {name: team-a, hostNamespace: 1, preset: none}\n  -\n`;
    expect((await problems(config(text))).map((problem) => problem.split(' ', 2).join(' '))).toEqual([
      '1: listen',
      '9: tenants[0].brake.count',
      '10: tenants[1].kubeconfig',
      '10: tenants[1].name',
      '10: tenants[1].hostNamespace',
      '11: tenants[2]',
    ]);
  });

  it.each([
    ['# nothing yet', 'the file is empty'],
    ['- a', 'the file must be a map, not a list'],
    [`${HEAD}tenants: []`, 'tenants must not be empty'],
    [`${HEAD}tenants: {name: a}`, 'start each item with "- "'],
    ['apiVersion: v1\nkind: Config\nclusters: []\ncontexts: []', 'this is a kubeconfig'],
  ])('is told what is wrong with %j as a whole', async (text, expected) => {
    expect(await problems(config(text))).toEqual([expect.stringContaining(expected)]);
  });
});

describe('a rules file', () => {
  const rule = (more: string) => `replaceRules: [{match: {}, strategy: recreate, ${more}}]`;

  it('has no rules when it is empty', async () => {
    expect(await rules('')).toEqual({ replaceRules: [], immutableFields: [] });
  });

  it('consents to nothing by default', async () => {
    expect((await rules(rule(''))).replaceRules).toEqual([
      {
        match: {},
        strategy: 'recreate',
        allowDataLoss: false,
        allowEmptyVolumes: false,
        allowPodRestart: false,
        timeout: { ms: 300_000 },
      },
    ]);
  });

  it.each([
    ['90s', 90_000],
    ['1h30m', 5_400_000],
    ['500ms', 500],
    ['1.5m', 90_000],
    ['0', 0],
    ['"0"', 0],
  ])('reads the duration %s', async (written, ms) => {
    expect((await rules(rule(`timeout: ${written}`))).replaceRules[0]!.timeout).toEqual({ ms });
  });

  it.each([
    [rule('timeout: 5 minutes'), 'must be a duration'],
    [rule('timeout: -1s'), 'must be a duration'],
    [rule('timeout: 1000h'), 'at most 500h'],
    ['replaceRules: [{match: , strategy: recreate}]', 'match has no value'],
    ['replaceRules: [{kind: Job, strategy: recreate}]', 'it belongs under replaceRules[0].match'],
    ['replaceRules: [{match: {fields: []}, strategy: ignore}]', 'must not be empty'],
    ['replaceRules: [{match: {group: apps/v1}, strategy: ignore}]', 'with no version'],
    ['replaceRules: [{match: {kind: "Job*"}, strategy: ignore}]', 'one kind'],
    ['immutableFields: [{kind: Database, fields: spec.engine}]', 'put it in [ ]'],
  ])('is refused for %j', async (text, expected) => {
    expect(await problems(rules(text))).toEqual([expect.stringContaining(expected)]);
  });
});

it('gives a JSON Schema that describes every key and requires only those with no default', () => {
  const schema: any = toJSONSchema(configSchema, { io: 'input' });
  const undescribed = (node: any): string[] =>
    typeof node !== 'object' || node === null
      ? []
      : Object.keys(node.properties ?? {})
          .filter((key) => !node.properties[key].description)
          .concat(Object.values(node).flatMap(undescribed));
  expect(undescribed(schema)).toEqual([]);
  expect(schema.required).toEqual(['apiVersion', 'kind', 'tenants']);
  expect(schema.properties.tenants.items.required).toEqual(['name', 'hostNamespace', 'preset']);
  expect(schema.properties.concurrency).toMatchObject({ type: 'integer', minimum: 1, default: 16 });
});

describe('a bundle', () => {
  const withBundles = (...bundles: object[]) => config(`${MINIMAL}    bundles: ${JSON.stringify(bundles)}\n`);
  const sourceOf = async (source: object) => (await withBundles({ name: 'a', source })).tenants[0]!.bundles[0]!.source;

  it('gets every default', async () => {
    expect((await withBundles({ name: 'base', source: { path: 'base' } })).tenants[0]!.bundles).toEqual([
      {
        ...{ name: 'base', source: { path: join(folder, 'base') }, namespace: 'default', suspend: false },
        ...{ pollInterval: { ms: 60_000 }, resyncInterval: { ms: 0 }, timeout: { ms: 300_000 }, historyLimit: 2 },
        ...{ prune: false, allowEmpty: false, wait: false, rollOnConfigChange: true },
        ...{ adopt: 'never', onDrift: 'revert', ignoreFields: [] },
      },
    ]);
  });

  it('finds a repository and its credentials beside the config file', async () => {
    expect(await sourceOf({ git: { url: '-x.git' } })).toEqual({
      git: { url: join(folder, '-x.git'), ref: 'HEAD', path: '.', timeout: { ms: 120_000 } },
    });
    expect(await sourceOf({ git: { url: 'git@example.test:a.git', sshKeyFile: 'key' } })).toMatchObject({
      git: { url: 'git@example.test:a.git', sshKeyFile: join(folder, 'key') },
    });
  });

  it.each([
    [{}, 'source must have exactly one of path, inline, git and chart'],
    [{ path: 'a', inline: 'b' }, 'source must have exactly one of path, inline, git and chart'],
    [{ path: 'a', helm: {}, kustomize: true }, 'source takes kustomize or helm, not both'],
    [{ inline: 'a', helm: {} }, 'source is inline, which cannot be rendered'],
    [{ git: { url: 'ext::sh -c id' } }, 'source.git.url must be a path, or a URL'],
    [{ git: { url: 'ftp://example.test/a' } }, 'source.git.url must be a path, or a URL'],
    [{ git: { url: '-oProxyCommand=id:a' } }, 'source.git.url must be a path, or a URL'],
    [{ git: { url: 'a', ref: 'main:refs/heads/b' } }, 'source.git.ref must be the name of a branch or tag'],
    [{ git: { url: 'a', path: 'b/../../c' } }, 'source.git.path must stay inside the source'],
    [{ git: { url: 'https://example.test/a', sshKeyFile: 'key' } }, 'source.git.sshKeyFile is for an SSH URL'],
  ])('is refused with the source %j', async (source, message) => {
    expect(await problems(sourceOf(source))).toEqual([expect.stringContaining(message)]);
  });

  it('needs a name of its own in its tenant', async () => {
    const bundle = { name: 'a', source: { path: 'a' } };
    expect(await problems(withBundles(bundle, bundle))).toEqual([
      '8: tenants[0].bundles[1].name is also the name of bundles[0]; each bundle needs its own',
    ]);
  });
});
