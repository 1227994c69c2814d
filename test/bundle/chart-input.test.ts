import { readdirSync, writeFileSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { SourceCache } from '../../src/bundle/source/cache.js';
import { digestInIndex } from '../../src/bundle/source/chart/index-file.js';
import { loadConfig } from '../../src/config/load.js';
import { folderOf } from './fixtures.js';

describe("a repository's index", () => {
  const entry = (version: string, digit: string) => ({
    description: 'One line.\n- version: 1.0.0\nshop:',
    dependencies: [{ name: 'db', version: '1.0.0' }],
    digest: digit.repeat(64),
    version,
  });
  const entries = { 'my-shop': [entry('1.0.0', 'a')], shop: [entry('1.0.0-rc', 'b'), entry('1.0.0', 'c')] };
  const index = { apiVersion: 'v1', entries: { ...entries, zoo: [entry('1.0.0', 'd')] }, generated: 'now' };
  const padded = { ...index, padding: 'x'.repeat(5 * 2 ** 20) };

  it.each([
    ['as Helm writes it, too large to be parsed whole', stringify(padded, { indentSeq: false })],
    ['with indented lists and quoted keys', stringify(padded, { indent: 4 }).replace(/^ {4}shop:/m, '    "shop":')],
    ['with a byte order mark and CRLF', `\uFEFF${stringify(padded).replaceAll('\n', '\r\n')}`],
    ['as JSON', JSON.stringify(padded)],
    ['in flow style', stringify(index, { collectionStyle: 'flow' })],
    ['with anchors', stringify({ entries: { first: entries.shop, shop: [...entries.shop] } })],
  ])('gives the digest of one version %s', (_, text) => {
    expect(digestInIndex(text, 'shop', '1.0.0')).toBe('c'.repeat(64));
  });
});

describe('a chart source in a config', () => {
  const load = async (source: object) => {
    const tenants = [
      { name: 'a', kubeconfig: 'a', hostNamespace: 'a', preset: 'none', bundles: [{ name: 'shop', source }] },
    ];
    const folder = folderOf({ 'config.yaml': [{ apiVersion: 'vcsync.io/v1alpha1', kind: 'Config', tenants }] });
    return { folder, source: (await loadConfig(join(folder, 'config.yaml'))).value.tenants[0]!.bundles[0]!.source };
  };
  const chart = { repository: 'https://charts.example.test', name: 'shop' };

  it('needs no helm key, and has paths that are relative to the config', async () => {
    const { folder, source } = await load({ chart: { ...chart, repository: `${chart.repository}/`, caFile: 'ca' } });
    expect(source).toMatchObject({ chart: { ...chart, caFile: join(folder, 'ca') }, helm: { values: {} } });
    const other = await load({
      path: '.',
      helm: {},
      dependencyRepositories: [{ repository: 'oci://a', caFile: 'ca' }],
    });
    expect(other.source.dependencyRepositories).toMatchObject([{ caFile: join(other.folder, 'ca') }]);
  });

  it.each([
    [{ version: 1.1 }, {}, 'version must be a string, but YAML reads it as a number; quote it'],
    [{ version: 'latest' }, {}, 'leave it out for the newest version'],
    [{ name: undefined }, {}, 'name is missing'],
    [{ name: '--help' }, {}, 'name must be the name of a chart'],
    [{ repository: 'charts.example.test' }, {}, 'repository must be a URL'],
    [{ repository: 'https://me:secret@example.test' }, {}, 'repository must not contain credentials'],
    [{ repository: 'https://example.test/index.yaml' }, {}, 'must be the URL of the folder'],
    [{ repository: 'oci://example.test:5000/shop:1.0.0' }, {}, 'put the tag in version'],
    [{ passwordFile: 'token' }, {}, 'passwordFile needs usernameFile too'],
    [{ plainHttp: true }, {}, 'plainHttp is for an oci:// repository only'],
    [{}, { kustomize: true }, 'kustomize cannot be used with chart'],
    [{}, { helm: { valuesFiles: ['../mine.yaml'] } }, 'valuesFiles[0] must be a file inside the chart'],
    [{}, { dependencyRepositories: [] }, 'dependencyRepositories is only for'],
  ])('is refused with %j and %j', async (keys, others, message) => {
    await expect(load({ chart: { ...chart, ...keys }, ...others })).rejects.toThrow(message);
  });
});

it.each([
  [{ maxEntries: 2, maxBytes: 100 }, 2],
  [{ maxEntries: 100, maxBytes: 35 }, 3],
])('a cache with the limits %j keeps %i entries of 10 bytes', async (limits, count) => {
  const env = { XDG_CACHE_HOME: folderOf({}) };
  const sizeOf = async (path: string) => (await stat(path).catch(() => undefined))?.size ?? 0;
  const layout = { ...limits, folderName: 'test', maxEntriesPerGroup: 2, keepsNewestPerGroup: false, sizeOf };
  for (let group = 0; group < 5; group++) {
    const cache = new SourceCache(env, layout, [group]);
    await cache.withTempDir(async (incoming) => {
      writeFileSync(join(incoming, 'file'), '0123456789');
      await cache.add('id', join(incoming, 'file'));
    });
  }
  expect(readdirSync(join(env.XDG_CACHE_HOME, 'vcsync', 'test'))).toHaveLength(count);
});
