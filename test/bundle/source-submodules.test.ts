import { execFileSync } from 'node:child_process';
import { readdirSync, rmSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { configMap, folderOf } from './fixtures.js';
import { pathWithRenderers } from './programs.js';
import { CHART_YAML, LFS_POINTER, namesIn, newRepository, serveRepository, sourceOf } from './source-fixtures.js';
import type { Files } from './source-fixtures.js';

const one = (name: string) => ({ [`${name}.yaml`]: [configMap(name)] });

/** A repository with one submodule, under a relative URL, and with another that cannot be fetched. */
function withSubmodule(files: Files, path: string, submoduleFiles: Files) {
  const lib = newRepository(submoduleFiles);
  const top = newRepository(files);
  top.commitSubmodule('unneeded', undefined, '../gone.git');
  const revision = top.commitSubmodule(path, lib.first, `../${basename(lib.url)}`);
  const HOME = folderOf({});
  const open = (inner: string, renderer: object = {}, PATH = process.env.PATH) =>
    sourceOf({ git: { url: top.url, path: inner, submodules: true }, ...renderer }, { HOME, PATH });
  return { top, lib, revision, open, cache: join(HOME, '.cache/vcsync/git') };
}

describe('with git.submodules', () => {
  it('plain manifests come from the recorded commits of nested submodules, at the top revision', async () => {
    const { top, lib, open } = withSubmodule({ 'app/a.yaml': [configMap('a')] }, 'app/my lib', one('b'));
    const inner = newRepository({ 'deep/c.yaml': [configMap('c')] });
    const revision = top.commitSubmodule('app/my lib', lib.commitSubmodule('x/inner', inner.first, inner.url));
    lib.commit(one('later'));
    const snapshot = await open('app').read();
    expect([snapshot.revision, await open('app').revision()]).toEqual([revision, revision]);
    expect(snapshot.documents.map(({ name }) => name)).toEqual([
      'app/a.yaml',
      'app/my lib/b.yaml',
      'app/my lib/x/inner/deep/c.yaml',
    ]);
    expect(await namesIn(open('app/my lib/x/inner/deep'))).toEqual(['c']);
    expect(await namesIn(open('app/my lib/b.yaml'))).toEqual(['b']);
    await expect(open('app/my lib/gone').read()).rejects.toThrow('app/my lib/gone does not exist');
  });

  it('a kustomize base may be in a submodule', async () => {
    const { open } = withSubmodule(
      { 'prod/kustomization.yaml': [{ namePrefix: 'prod-', resources: ['../lib/base'] }] },
      'lib',
      { 'base/kustomization.yaml': [{ resources: ['a.yaml'] }], 'base/a.yaml': [configMap('a')] },
    );
    expect(await namesIn(open('prod', { kustomize: true }, await pathWithRenderers()))).toEqual(['prod-a']);
  });

  it('a chart, or its charts folder, may be a submodule, and one in .helmignore is not fetched', async () => {
    const { open } = withSubmodule(
      { 'Chart.yaml': CHART_YAML, '.helmignore': 'unneeded/\n', 'templates/a.yaml': [configMap('a')] },
      'charts',
      { 'db/Chart.yaml': CHART_YAML.replace('shop', 'db'), 'db/templates/b.yaml': [configMap('b')] },
    );
    const PATH = await pathWithRenderers();
    expect((await namesIn(open('.', { helm: {} }, PATH))).sort()).toEqual(['a', 'b']);
    expect(await namesIn(open('charts/db', { helm: {} }, PATH))).toEqual(['b']);
  });

  it('symlinks lead into and out of a submodule, but not out of the source', async () => {
    const { open } = withSubmodule({ 'app/lib': { symlink: '../lib/in' }, ...one('a') }, 'lib', {
      'in/a.yaml': { symlink: '../../a.yaml' },
      'in/b.yaml': [configMap('b')],
      'out/up': { symlink: '../../..' },
      'absolute/x': { symlink: folderOf(one('x')) },
    });
    expect(await namesIn(open('app'))).toEqual(['a', 'b']);
    for (const path of ['lib/out', 'lib/absolute']) await expect(open(path).read()).rejects.toThrow('by a symlink');
  });

  it('each repository sets the line endings of its own files', async () => {
    const { open } = withSubmodule({ '.gitattributes': '*.yaml eol=crlf\n', 'app/a.yaml': 'a\n' }, 'app/lib', {
      '.gitattributes': 'c.yaml eol=crlf\n',
      'b.yaml': 'b\n',
      'c.yaml': 'c\n',
    });
    const { documents } = await open('app').read();
    expect(documents.map(({ bytes }) => bytes.toString())).toEqual(['a\r\n', 'b\n', 'c\r\n']);
  });

  it('a .gitmodules may have a BOM, CRLF and quotes, and a broken one is named', async () => {
    const { top, lib, open } = withSubmodule({}, 'lib', one('a'));
    top.commit({ '.gitmodules': `\uFEFF[Submodule "v1.x"]\r\n  URL = "${lib.url}" ; comment\r\n  path=lib` });
    expect(await namesIn(open('lib'))).toEqual(['a']);
    for (const [content, cause] of [
      ['[submodule "lib"\n', '.gitmodules is not valid: bad config line'],
      ['[submodule "lib"]\npath = lib\n', '.gitmodules has no entry with the path lib and a url'],
      ['[submodule "lib"]\npath = lib\nurl = ext::true\n', 'its URL in .gitmodules is refused'],
      ['#'.repeat(2 ** 20 + 1), '.gitmodules is larger than 1 MiB'],
    ] as const) {
      top.commit({ '.gitmodules': content });
      await expect(open('lib').read()).rejects.toThrow(cause);
    }
  });

  it('an LFS pointer in a submodule fails the read', async () => {
    const { open } = withSubmodule({}, 'lib', { 'a.yaml': LFS_POINTER });
    await expect(open('lib').read()).rejects.toThrow(/^lib\/a.yaml in .* is a Git LFS pointer/);
  });

  it('the sizes of all repositories add up', async () => {
    const { top, lib, open } = withSubmodule({}, 'app/lib', {});
    const paths = (folder: string) => Array.from({ length: 17 }, (_, n) => `${folder}/${n}.yaml`);
    top.commitSubmodule('app/lib', lib.commitCopies('#'.repeat(2 ** 20), paths('a')));
    top.commitCopies('#'.repeat(2 ** 20), paths('app'));
    await expect(open('app').read()).rejects.toThrow('the manifests are larger than 32 MiB');
  });

  it('the depth and the number of submodules are limited', async () => {
    const { url, first, commit, commitSubmodule, git } = newRepository(one('a'));
    const read = async (ref: string) => namesIn(sourceOf({ git: { url, ref, submodules: true } }));
    const nested = [first];
    while (nested.length < 10) nested.push(commitSubmodule('in', nested.at(-1), url));
    expect(await read(nested[8]!)).toHaveLength(9);
    await expect(read(nested[9]!)).rejects.toThrow('nested more than 8 deep');
    git('reset', '--quiet', '--hard', first);
    const paths = Array.from({ length: 33 }, (_, n) => `s${n}`);
    commit({ '.gitmodules': paths.map((path) => `[submodule "${path}"]\npath=${path}\nurl=${url}\n`).join('') });
    git('update-index', '--add', ...paths.flatMap((path) => ['--cacheinfo', `160000,${first},${path}`]));
    git('commit', '--quiet', '--message=Change');
    await expect(read('main')).rejects.toThrow('needs more than 32 submodules');
  });

  it('the cache keeps two commits of a submodule, repairs one, and serves it with the remote gone', async () => {
    const { top, lib, open, cache } = withSubmodule({}, 'lib', one('a'));
    await open('lib').read();
    lib.commit(one('b'));
    top.commitSubmodule('lib', lib.git('rev-parse', 'HEAD'));
    await open('lib').read();
    const newest = lib.commit(one('c'));
    top.commitSubmodule('lib', newest);
    await open('lib').read();
    expect(readdirSync(cache)).toHaveLength(4);
    for (const name of readdirSync(cache)) rmSync(join(cache, name, 'objects'), { recursive: true });
    expect(await namesIn(open('lib'))).toEqual(['a', 'b', 'c']);
    rmSync(join(lib.url, '.git'), { recursive: true });
    top.commit({ 'README.md': 'text' });
    expect(await namesIn(open('lib'))).toEqual(['a', 'b', 'c']);
  });
});

describe('a submodule over HTTPS', () => {
  async function served() {
    const [top, lib] = [newRepository(one('a')), newRepository(one('b'))];
    const folder = folderOf({});
    symlinkSync(join(top.url, '.git'), join(folder, 'top.git'));
    symlinkSync(join(lib.url, '.git'), join(folder, 'lib.git'));
    const server = await serveRepository(folder, 'robot:s3cret');
    const git = { url: `https://robot@${server.host}/top.git`, caFile: server.caFile, submodules: true };
    const HOME = folderOf({});
    const passwordFile = join(folderOf({ password: 's3cret\n' }), 'password');
    const open = (env: NodeJS.ProcessEnv = {}) => sourceOf({ git: { ...git, passwordFile } }, { HOME, ...env });
    return { top, lib, folder, server, open, HOME };
  }

  it("gets the credentials at the repository's origin, and is not fetched again", async () => {
    const { top, lib, server, open, HOME } = await served();
    top.commitSubmodule('lib', lib.first, '../lib.git');
    top.commitSubmodule('same', lib.first, `https://alice@${server.host}/lib.git`);
    expect(await namesIn(open())).toEqual(['a', 'b', 'b']);
    expect(() => execFileSync('grep', ['-rq', 's3cret', HOME])).toThrow(expect.objectContaining({ status: 1 }));
    server.traffic.length = 0;
    expect(await namesIn(open())).toEqual(['a', 'b', 'b']);
    expect(server.traffic.filter(({ path, body }) => path.startsWith('/lib') || body.includes('want'))).toEqual([]);
  });

  it('gets no credentials on another port', async () => {
    const { top, lib, folder, open } = await served();
    const [guarded, anonymous] = [await serveRepository(folder, 'robot:s3cret'), await serveRepository(folder)];
    top.commitSubmodule('lib', lib.first, `https://${guarded.host}/lib.git`);
    await expect(open({ GIT_SSL_CAINFO: guarded.caFile }).read()).rejects.toThrow(
      /^the submodule lib in .* it asks for credentials; passwordFile is sent only to/,
    );
    top.commitSubmodule('lib', lib.first, `https://${anonymous.host}/lib.git`);
    expect(await namesIn(open({ GIT_SSL_CAINFO: anonymous.caFile }))).toEqual(['a', 'b']);
    for (const { traffic } of [guarded, anonymous])
      expect(new Set(traffic.map(({ authorization }) => authorization))).toEqual(new Set([undefined]));
  });

  it("suggests passwordFile if only the submodule's repository on the same server asks for credentials", async () => {
    const { top, lib, folder } = await served();
    top.commitSubmodule('lib', lib.first, '../private.git');
    const { host, caFile } = await serveRepository(folder);
    await expect(
      sourceOf({ git: { url: `https://${host}/top.git`, caFile, submodules: true } }).read(),
    ).rejects.toThrow(/^the submodule lib in .* it asks for credentials; set passwordFile$/);
  });

  it('may not be local, also below a local repository', async () => {
    const { top, lib, folder, open } = await served();
    const commit = top.commitSubmodule('lib', lib.first, lib.url);
    await expect(open().read()).rejects.toThrow('is a local path, which a remote repository may not name');
    const { host, caFile } = await serveRepository(folder);
    const local = newRepository({});
    local.commitSubmodule('top', commit, `https://${host}/top.git`);
    const source = sourceOf({ git: { url: local.url, submodules: true } }, { GIT_SSL_CAINFO: caFile });
    await expect(source.read()).rejects.toThrow(/^the submodule top\/lib in .* is a local path/);
  });
});
