// Sources that are present but cannot be read, and the limits on what is read.
import { chmodSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { useClusters } from '../support/world.js';
import { actionsOf, folderOf, textOf } from './fixtures.js';
import { newKept, settings } from './kept.js';
import { pathWithRenderers } from './programs.js';
import { CHART_YAML, LFS_POINTER, newRepository, type Files } from './source-fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

type Repository = ReturnType<typeof newRepository>;
type Change = (repository: Repository) => unknown;

const submodule =
  (path: string): Change =>
  ({ commitSubmodule }) =>
    commitSubmodule(path);
const file =
  (path: string, content: string): Change =>
  ({ commit }) =>
    commit({ [path]: content });
const symlink =
  (path: string, target: string): Change =>
  ({ commit }) =>
    commit({ [path]: { symlink: target } });

/** Every repository also has a submodule and an LFS file that the bundle does not need. */
async function applied(files: Files, path: string, renderer: object = {}) {
  const repository = newRepository({ ...files, 'media/film.yaml': LFS_POINTER });
  const start = repository.commitSubmodule('vendor/tools');
  const kept = await newKept(world, [], { source: { git: { url: repository.url, path }, ...renderer } });
  kept.env.PATH = await pathWithRenderers();
  const created = actionsOf(await kept.sync());
  await kept.writes();
  const expectRefused = async (cases: [Change, RegExp][]) => {
    for (const [change, cause] of cases) {
      change(repository);
      await kept.sync(1);
      expect((await kept.history())[0].cause).toMatch(cause);
      expect(await kept.objectWrites()).toEqual([]);
      repository.git('reset', '--quiet', '--hard', start);
    }
  };
  return { kept, repository, created, expectRefused };
}

describe('a source that is only partly readable fails the run and prunes nothing', () => {
  it('with plain manifests', async () => {
    const { created, expectRefused } = await applied(
      {
        'apps/shop/a.yaml': [settings('1', 'a')],
        'apps/shop/storage/b.yaml': [settings('1', 'b')],
        'apps/shop/logo.png': LFS_POINTER,
        '.gitattributes': 'apps/shop/storage export-ignore\n*.yaml filter=lfs\n',
      },
      'apps/shop',
    );
    expect(created).toEqual(['create ConfigMap a', 'create ConfigMap b']);
    await expectRefused([
      [submodule('apps/shop/storage'), /^apps\/shop\/storage in .* is a git submodule/],
      [submodule('apps/shop'), /^apps\/shop in .* is a git submodule.*set git.submodules: true/],
      [submodule('apps'), /^apps\/shop in .* leads into the git submodule apps,/],
      [file('apps/shop/storage/b.yaml', LFS_POINTER), /^apps\/shop\/storage\/b.yaml in .* is a Git LFS pointer/],
      [symlink('apps/shop/storage', '../../vendor/tools'), /storage in .* leads into the git submodule vendor\/tools/],
      [symlink('apps/shop/storage', '../../vendor/tools/x'), /leads into the git submodule vendor\/tools/],
      [symlink('apps/shop/storage', '../../media'), /storage\/film.yaml in .* is a Git LFS pointer/],
      [symlink('apps/shop/storage', '../gone'), /^apps\/shop\/storage does not exist/],
      [symlink('apps/shop/storage', '../../..'), /storage leads out of/],
      [symlink('apps/shop/storage', 'storage'), /storage cannot be read \(ELOOP\)/],
    ]);
  });

  it('with kustomize', async () => {
    const { created, expectRefused } = await applied(
      {
        'prod/kustomization.yaml': [{ resources: ['../base'], generatorOptions: { disableNameSuffixHash: true } }],
        'base/kustomization.yaml': [{ configMapGenerator: [{ name: 'a', files: ['key=data/key.txt'] }] }],
        'base/data/key.txt': 'text',
        'base/unused.bin': LFS_POINTER,
      },
      'prod',
      { kustomize: true },
    );
    expect(created).toHaveLength(1);
    await expectRefused([
      [submodule('base'), /^base in .* is a git submodule/],
      [submodule('base/data'), /leads into the git submodule base\/data/],
      [file('base/data/key.txt', LFS_POINTER), /^base\/data\/key.txt in .* is a Git LFS pointer/],
      [file('base/data/key.txt', '\0GITCRYPT\0noise'), /is encrypted by git-crypt/],
      [file('base/kustomization.yaml', LFS_POINTER), /is a Git LFS pointer/],
    ]);
  });

  it('with Helm', async () => {
    const { created, repository, kept, expectRefused } = await applied(
      {
        'shop/Chart.yaml': `${CHART_YAML}dependencies: [{ name: db, version: 1.0.0, repository: 'file://../db' }]\n`,
        'shop/.helmignore': 'docs/\n*.png\n',
        'shop/images/logo.png': LFS_POINTER,
        'shop/templates/a.yaml': [settings('{{ .Values.value }}', 'a')],
        'db/Chart.yaml': CHART_YAML.replace('shop', 'db'),
        'db/templates/b.yaml': [settings('1', 'b')],
        'values/prod.yaml': 'value: prod',
        'shop/charts/db': { symlink: '../../db' },
      },
      'shop',
      { helm: { valuesFiles: ['../values/prod.yaml'] } },
    );
    expect([created.toSorted(), await kept.value('a')]).toEqual([['create ConfigMap a', 'create ConfigMap b'], 'prod']);
    await expectRefused([
      [submodule('shop/templates'), /^shop\/templates in .* is a git submodule/],
      [submodule('shop/charts'), /^shop\/charts in .* is a git submodule/],
      [submodule('db/templates'), /leads into the git submodule db\/templates/],
      [submodule('values'), /^values\/prod.yaml in .* leads into the git submodule values/],
      [file('values/prod.yaml', LFS_POINTER), /^values\/prod.yaml in .* is a Git LFS pointer/],
      [file('shop/charts/cache-1.0.0.tgz', LFS_POINTER), /cache-1.0.0.tgz in .* is a Git LFS pointer/],
      [file('shop/files/settings.ini', LFS_POINTER), /settings.ini in .* is a Git LFS pointer/],
    ]);
    repository.commitSubmodule('shop/docs');
    expect(actionsOf(await kept.sync())).toEqual([]);
  });

  it('with a submodule that is fetched', async () => {
    const storage = newRepository({ 'b.yaml': [settings('1', 'b')] });
    const repository = newRepository({ 'a.yaml': [settings('1', 'a')] });
    const start = repository.commitSubmodule('storage', storage.first, storage.url);
    const kept = await newKept(world, [], { source: { git: { url: repository.url, submodules: true } } });
    kept.env.PATH = process.env.PATH;
    expect(actionsOf(await kept.sync())).toEqual(['create ConfigMap a', 'create ConfigMap b']);
    await kept.writes();
    await kept.sync();
    expect(await kept.writes()).toEqual({ host: [], virtual: [] });
    const cases: [Change, RegExp][] = [
      [submodule('storage'), /^the submodule storage in .* cannot fetch 1{40} from/],
      [file('.gitmodules', ''), /has no entry with the path storage/],
      [({ commitSubmodule }) => commitSubmodule('storage', storage.first, '../gone'), /cannot fetch .*gone/],
    ];
    for (const [change, cause] of cases) {
      change(repository);
      await kept.sync(1);
      expect((await kept.history())[0].cause).toMatch(cause);
      expect(await kept.objectWrites()).toEqual([]);
      repository.git('reset', '--quiet', '--hard', start);
    }
    repository.commitSubmodule('storage', storage.commit({ 'b.yaml': [settings('1', 'c')] }));
    expect(actionsOf(await kept.sync())).toEqual(['create ConfigMap c', 'delete ConfigMap b']);
  });

  it('in a folder of a clone whose submodules were not initialized', async () => {
    const clone = folderOf({ 'shop/a.yaml': [settings('1', 'a')], 'shop/storage/b.yaml': [settings('1', 'b')] });
    const kept = await newKept(world, [], { source: { path: join(clone, 'shop') } });
    await kept.sync();
    rmSync(join(clone, 'shop/storage/b.yaml'));
    writeFileSync(join(clone, '.gitmodules'), '[submodule "storage"]\n\tpath = shop/storage\n\turl = ../storage\n');
    await kept.sync(1);
    expect((await kept.history())[0].cause).toMatch(/^storage in .* is a git submodule.*git submodule update/);
    expect(await kept.value('b')).toBe('1');
    rmSync(join(clone, '.gitmodules'));
    expect(actionsOf(await kept.sync())).toEqual(['delete ConfigMap b']);
  });
});

describe('a git source', () => {
  it('checks out only what is read, and nothing that is over a limit', async () => {
    const repository = newRepository({
      'base/a.yaml': [settings('1', 'a')],
      'kustomization.yaml': [{ resources: ['base/a.yaml'] }],
      'chart/Chart.yaml': CHART_YAML,
      'chart/templates/a.yaml': [settings('1', 'a')],
    });
    const large = (folder: string, suffix: string) => Array.from({ length: 300 }, (_, n) => `${folder}/${n}${suffix}`);
    repository.commitCopies('#'.repeat(2 ** 20), [...large('base/media', '.bin'), ...large('other', '.yaml')]);
    const git = { url: repository.url, path: 'base' };
    const kept = await newKept(world, [], { source: { git } });
    // The real git, which then notes every file that its working tree has.
    const log = join(folderOf({ log: '' }), 'log');
    const path = await pathWithRenderers();
    const wrapper = folderOf({
      git: `#!/bin/sh\nPATH='${path}'; git "$@" || exit\n[ -z "$GIT_WORK_TREE" ] || find "$GIT_WORK_TREE" -type f -printf '%P\\n' >> '${log}'`,
    });
    chmodSync(join(wrapper, 'git'), 0o755);
    kept.env.PATH = `${wrapper}:${path}`;
    const checkedOut = async (source: object, status: number) => {
      kept.bundle.source = source;
      writeFileSync(log, '');
      await kept.sync(status);
      return [...new Set(readFileSync(log, 'utf8').split('\n').filter(Boolean))].sort();
    };
    const at = (inner: string) => ({ git: { ...git, path: inner } });

    expect(await checkedOut(at('base'), 0)).toEqual(['base/a.yaml']);
    expect(await checkedOut({ ...at('.'), kustomize: true }, 0)).toEqual(['base/a.yaml', 'kustomization.yaml']);
    expect(await checkedOut({ ...at('chart'), helm: {} }, 0)).toEqual(['chart/Chart.yaml', 'chart/templates/a.yaml']);
    expect(await checkedOut({ ...at('base'), helm: {} }, 1)).toEqual([]);
    expect((await kept.history())[0].cause).toContain('the bundle needs more than 256 MiB of files from');
    repository.commitCopies('#'.repeat(2 ** 20), large('base', '.yaml').slice(0, 33));
    expect(await checkedOut(at('base'), 1)).toEqual([]);
    expect((await kept.history())[0].cause).toContain('the manifests are larger than 32 MiB');
    expect(await kept.value('a')).toBe('1');
  });

  it('stops a renderer that writes too much or takes too much memory, and prunes nothing', async () => {
    const template = (text: string) => file('shop/templates/a.yaml', text);
    const { expectRefused } = await applied(
      { 'shop/Chart.yaml': CHART_YAML, 'shop/templates/a.yaml': textOf([settings('1')]) },
      'shop',
      { helm: {} },
    );
    await expectRefused([
      [template('a: b\n# {{ repeat 34000000 "x" }}'), /helm wrote more than 32 MiB/],
      [
        template('{{ $all := list }}{{ range until 400 }}{{ $all = append $all (repeat 20000000 "x") }}{{ end }}'),
        /helm needed more than \d+ MiB of memory/,
      ],
    ]);
  });
});
