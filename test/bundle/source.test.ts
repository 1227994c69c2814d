import { execFileSync } from 'node:child_process';
import { hash } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  rmSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { refsInTrace } from '../../src/bundle/source/git/ref-listing.js';
import { configMap, folderOf, textOf } from './fixtures.js';
import { manifestsOf, namesIn, newRepository, serveRepository, sourceOf } from './source-fixtures.js';

const one = (name: string) => ({ 'base/a.yaml': [configMap(name)] });

describe('a folder', () => {
  it('has a new revision when a manifest changes, and only then', async () => {
    const path = folderOf(one('a'));
    const source = sourceOf({ path });
    const { revision } = await source.read();
    writeFileSync(join(path, 'README.md'), 'text');
    expect(await source.revision()).toBe(revision);
    writeFileSync(join(path, 'base/a.yaml'), textOf([configMap('b')]));
    expect(await source.revision()).not.toBe(revision);
  });

  it('keeps the revision that earlier releases have stored for it', async () => {
    const path = folderOf({ 'b.yaml': 'bb', 'a/c.json': 'c', 'notes.txt': 'n' });
    expect(await sourceOf({ path }).revision()).toBe(hash('sha256', 'a/c.json\x001\0cb.yaml\x002\0bb'));
  });

  it('names the file and line of a manifest that does not parse', async () => {
    await expect(namesIn(sourceOf({ path: folderOf({ 'b/c.yaml': 'a: 1\nb: [' }) }))).rejects.toThrow(/^b\/c.yaml:2: /);
  });

  it('fails if it is missing', async () => {
    await expect(sourceOf({ path: join(folderOf({}), 'gone') }).revision()).rejects.toThrow('gone does not exist');
  });

  it('follows the links of a mounted ConfigMap, and refuses one that leads out', async () => {
    const path = folderOf({ '..1/a.yaml': [configMap('a')] });
    symlinkSync('..1', join(path, '..data'));
    symlinkSync('..data/a.yaml', join(path, 'a.yaml'));
    expect(await namesIn(sourceOf({ path }))).toEqual(['a']);
    symlinkSync(folderOf(one('b')), join(path, 'more'));
    await expect(sourceOf({ path }).read()).rejects.toThrow(/^more leads out of .* by a symlink/);
  });
});

it('reads inline manifests as text or as objects', async () => {
  const objects = [configMap('a'), configMap('b')];
  expect(await namesIn(sourceOf({ inline: textOf(objects) }))).toEqual(['a', 'b']);
  const manifests = await manifestsOf(sourceOf({ inline: objects }));
  expect(manifests.map(({ positionOf }) => positionOf([]).file)).toEqual(['inline[0]', 'inline[1]']);
});

describe('git', () => {
  it('follows a branch, and stays on a tag or a commit', async () => {
    const { url, git, commit, first } = newRepository({ ...one('a'), 'other.yaml': 'no manifest' });
    git('tag', '--annotate', '--message=One', 'v1');
    const second = commit(one('b'));
    for (const [ref, revision, name] of [
      [undefined, second, 'b'],
      ['main', second, 'b'],
      ['v1', first, 'a'],
      [first, first, 'a'],
    ]) {
      const source = sourceOf({ git: { url, ref, path: 'base' } });
      expect([await source.revision(), (await source.read()).revision]).toEqual([revision, revision]);
      expect(await namesIn(source)).toEqual([name]);
    }
  });

  it('says which remote, ref or path is missing', async () => {
    const { url, git, commit } = newRepository(one('a'));
    git('tag', 'main');
    commit();
    const read = async (more: object) => sourceOf({ git: { url, ...more } }).read();
    await expect(read({ url: `${url}/gone` })).rejects.toThrow(/^cannot read .*gone: .*git repository$/);
    await expect(read({ ref: 'gone' })).rejects.toThrow('has no branch or tag gone');
    await expect(read({ ref: 'a'.repeat(40) })).rejects.toThrow(/^cannot fetch a{40} from/);
    await expect(read({ ref: 'main' })).rejects.toThrow('main is both a branch and a tag');
    await expect(read({ path: 'gone' })).rejects.toThrow('gone does not exist in');
    await expect(sourceOf({ git: { url } }, { PATH: '' }).read()).rejects.toThrow('needs git, which is not on PATH');
  });

  it('takes a URL, ref or path that begins with "-" as data', async () => {
    const { url, git, first } = newRepository({ '--all/a.yaml': [configMap('a')] });
    git('update-ref', 'refs/heads/--help', first);
    expect(await namesIn(sourceOf({ git: { url, ref: '--help', path: '--all' } }))).toEqual(['a']);
    const mark = join(folderOf({}), 'ran');
    await expect(sourceOf({ git: { url: `--upload-pack=touch ${mark}` } }).read()).rejects.toThrow('cannot read');
    expect(existsSync(mark)).toBe(false);
  });

  it('says so where git cannot be started', async () => {
    const PATH = folderOf({ git: '#!/no/such/interpreter' });
    chmodSync(join(PATH, 'git'), 0o755);
    await expect(sourceOf({ git: { url: '/any' } }, { PATH }).read()).rejects.toThrow('git cannot be started (ENOENT)');
  });

  it('follows symlinks inside the repository, and reads each file once', async () => {
    const { url } = newRepository({
      ...one('a'),
      'empty/.keep': '',
      'prod/b.yaml': [configMap('b')],
      'prod/base': { symlink: '../empty/../base/' },
      'prod/c.yaml': { symlink: './base/a.yaml' },
      'prod/loop': { symlink: '.' },
      current: { symlink: 'prod' },
    });
    expect(await namesIn(sourceOf({ git: { url, path: 'current' } }))).toEqual(['b', 'a']);
    expect(await namesIn(sourceOf({ git: { url, path: 'current/c.yaml' } }))).toEqual(['a']);
  });

  it('applies the line endings that the repository sets', async () => {
    const { url } = newRepository({ '.gitattributes': '*.yaml eol=crlf\n', 'base/deep/a.yaml': 'a: 1\n' });
    const { documents } = await sourceOf({ git: { url, path: 'base' } }).read();
    expect(documents.map(({ bytes }) => bytes.toString())).toEqual(['a: 1\r\n']);
  });

  it('refuses a committed symlink that leads out', async () => {
    const { url, commit } = newRepository(one('a'));
    symlinkSync(folderOf(one('b')), join(url, 'out'));
    commit();
    await expect(sourceOf({ git: { url, path: 'out/base' } }).read()).rejects.toThrow('by a symlink');
  });
});

describe('a poll of git', () => {
  function tagged() {
    const repository = newRepository(one('a'));
    repository.git('tag', '--annotate', '--message=One', 'v1');
    repository.git('branch', 'größe7');
    repository.git('update-ref', 'refs/pull/1/head', repository.first);
    const second = repository.commit(one('b'));
    repository.git('tag', 'v1.1');
    const { first } = repository;
    const commits = { HEAD: second, main: second, v1: first, größe7: first, 'refs/pull/1/head': first };
    const expectCommits = async (git: object, env: NodeJS.ProcessEnv = {}) => {
      for (const [ref, commit] of Object.entries(commits))
        expect(await sourceOf({ git: { ...git, ref } }, env).revision(), ref).toBe(commit);
      await expect(sourceOf({ git: { ...git, ref: 'mai' } }, env).revision()).rejects.toThrow(
        'has no branch or tag mai',
      );
    };
    return { ...repository, expectCommits };
  }

  it('gets only its own ref from a repository with 100,000 refs, and no object', async () => {
    const { url, first, expectCommits } = tagged();
    const refs = Array.from({ length: 100_000 }, (_, n) => `${first} refs/${n % 2 ? 'heads' : 'tags'}/build-${n}\n`);
    writeFileSync(join(url, '.git/packed-refs'), refs.join(''));
    const { host, caFile, traffic } = await serveRepository(url);
    const git = { url: `https://${host}/.git`, caFile };
    await expectCommits(git);
    const sent = traffic.map(({ body }) => body).join('');
    expect(sent).toContain('ref-prefix refs/heads/main');
    expect(sent).not.toContain('command=fetch');
    expect(await namesIn(sourceOf({ git }))).toEqual(['b']);
    expect(Math.max(...traffic.map(({ answerBytes }) => answerBytes))).toBeLessThan(2000);
  });

  it('works with a server that has only protocol version 0, and with a file from git bundle', async () => {
    const { url, git, expectCommits } = tagged();
    const { host, caFile, traffic } = await serveRepository(url, undefined, { protocolVersion: 0 });
    await expectCommits({ url: `https://${host}/.git`, caFile });
    expect(traffic.map(({ body }) => body)).toEqual(Array(6).fill(''));
    git('bundle', 'create', '--quiet', 'all.bundle', '--all');
    expect(await namesIn(sourceOf({ git: { url: join(url, 'all.bundle'), ref: 'main' } }))).toEqual(['b']);
  });

  it.each([0, 2])('works over SSH with protocol version %i', async (version) => {
    const { url, git, expectCommits } = tagged();
    // This `ssh` runs the remote command on this machine.
    const bin = folderOf({});
    const script = `#!/bin/sh\nfor command; do :; done\nexec env -i PATH="$PATH" GIT_PROTOCOL=version=${version} sh -c "$command"\n`;
    writeFileSync(join(bin, 'ssh'), script, { mode: 0o755 });
    const [remote, env] = [{ url: `git@127.0.0.1:${url}` }, { PATH: `${bin}:${process.env.PATH}` }];
    await expectCommits(remote, env);
    git('branch', 'v1');
    await expect(sourceOf({ git: { ...remote, ref: 'v1' } }, env).revision()).rejects.toThrow(
      'both a branch and a tag',
    );
  });

  it('does not use a trace that was cut short, as by a full disk', async () => {
    const [main, old] = ['a'.repeat(40), 'b'.repeat(40)];
    const trace = ['> command=ls-refs', '> 0000', `< ${main} refs/heads/main`, `< ${old} refs/heads/main-old`, '< 0000']
      .map((packet) => `packet:        fetch${packet}\n`)
      .join('');
    const refsIn = async (text: string) => refsInTrace(join(folderOf({ text }), 'text'), ['refs/heads/main']);
    expect(await refsIn(trace)).toEqual(new Map([['refs/heads/main', main]]));
    expect(await refsIn(trace.slice(0, trace.indexOf('-old')))).toBeUndefined();
  });

  it('works with SHA-256, and says that an empty repository has no default branch', async () => {
    const { url, git, commit } = newRepository({});
    rmSync(join(url, '.git'), { recursive: true });
    git('init', '--quiet', '--object-format=sha256');
    await expect(sourceOf({ git: { url } }).revision()).rejects.toThrow('has no default branch');
    const revision = commit(one('a'));
    expect(await sourceOf({ git: { url } }).read()).toMatchObject({ revision });
  });
});

describe('the git cache', () => {
  function cached() {
    const repository = newRepository(one('a'));
    const HOME = folderOf({});
    const cache = join(HOME, '.cache/vcsync/git');
    return { ...repository, cache, open: (ref = 'main') => sourceOf({ git: { url: repository.url, ref } }, { HOME }) };
  }

  it('serves readers at once, and a known commit with the remote gone', async () => {
    const { url, open, first, cache } = cached();
    expect(await Promise.all([1, 2, 3].map(async () => namesIn(open(first))))).toEqual([['a'], ['a'], ['a']]);
    expect(readdirSync(cache)).toHaveLength(1);
    rmSync(join(url, '.git'), { recursive: true });
    expect(await namesIn(open(first))).toEqual(['a']);
  });

  it('keeps two commits of a ref, without history, and clears what a killed process left', async () => {
    const { open, commit, cache } = cached();
    mkdirSync(join(cache, 'vcsync-scratch-left'), { recursive: true });
    utimesSync(join(cache, 'vcsync-scratch-left'), 0, 0);
    for (const name of ['b', 'c', 'd']) {
      commit(one(name));
      expect(await namesIn(open())).toEqual([name]);
    }
    const commitsIn = (name: string) =>
      execFileSync('git', ['--git-dir', join(cache, name), 'rev-list', '--all', '--count']);
    expect(readdirSync(cache).map((name) => Number(commitsIn(name)))).toEqual([1, 1]);
  });

  it('keeps only the newest commit of each ref once it is larger than 1 GiB', async () => {
    const { open, commit, cache, first } = cached();
    await open(first).read();
    const pack = join(cache, readdirSync(cache)[0]!, 'objects/pack/sparse');
    writeFileSync(pack, '');
    truncateSync(pack, 2 ** 30);
    await open().read();
    const second = commit(one('b'));
    await open().read();
    expect(
      readdirSync(cache)
        .map((name) => name.slice(-40))
        .sort(),
    ).toEqual([first, second].sort());
  });

  it('gives the whole commit though it is emptied in the middle of a read', async () => {
    const { url } = newRepository(one('a'));
    const HOME = folderOf({});
    // The real git, and then what a user's `rm -rf` may do just after a checkout.
    const script = `#!/bin/sh
      PATH=$REAL_PATH; git "$@" || exit
      case "$*" in *read-tree*) find "$HOME/.cache" -type f -delete; touch "$HOME/emptied";; esac`;
    const PATH = folderOf({ git: script });
    chmodSync(join(PATH, 'git'), 0o755);
    expect(await namesIn(sourceOf({ git: { url } }, { HOME, PATH, REAL_PATH: process.env.PATH }))).toEqual(['a']);
    expect(readdirSync(HOME)).toContain('emptied');
  });

  it('fetches again what is damaged', async () => {
    const { open, cache } = cached();
    await open().read();
    rmSync(join(cache, readdirSync(cache)[0]!, 'objects'), { recursive: true });
    expect(await namesIn(open())).toEqual(['a']);
  });
});

describe('git over HTTPS', () => {
  const PASSWORD = 's3cret/$word';
  const served = async () => serveRepository(newRepository(one('a')).url, `robot:${PASSWORD}`);

  it('logs in from files or from the URL, and stores no password', async () => {
    const { host, caFile } = await served();
    const files = folderOf({ user: 'robot\n', password: `${PASSWORD}\n` });
    for (const git of [
      { url: `https://${host}/.git`, usernameFile: join(files, 'user'), passwordFile: join(files, 'password') },
      { url: `https://robot:${encodeURIComponent(PASSWORD)}@${host}/.git` },
    ]) {
      const HOME = folderOf({ '.gitconfig': '[credential]\nhelper = store\n' });
      const env = { HOME, GIT_TRACE: join(HOME, 'trace') };
      expect(await namesIn(sourceOf({ git: { ...git, caFile } }, env))).toEqual(['a']);
      expect(() => execFileSync('grep', ['-rq', 's3cret', HOME])).toThrow(expect.objectContaining({ status: 1 }));
    }
  });

  it('fails with the cause, and no password or prompt', async () => {
    const { host, caFile } = await served();
    const revision = async (git: object) =>
      sourceOf({ git: { url: `https://${host}/.git`, caFile, ...git } }).revision();
    await expect(revision({})).rejects.toThrow('it asks for credentials');
    await expect(revision({ url: `https://robot:wrong@${host}/.git` })).rejects.toThrow(
      /^(?!.*wrong).*Authentication failed/,
    );
    await expect(revision({ caFile: undefined })).rejects.toThrow('certificate');
    await expect(revision({ passwordFile: `${caFile}.gone` })).rejects.toThrow('passwordFile');
  });

  it('gives up on a silent server at the deadline, or at the signal', async () => {
    const { host, caFile } = await served();
    const git = { url: `https://${host}/silent`, caFile };
    await expect(sourceOf({ git: { ...git, timeout: '300ms' } }).read()).rejects.toThrow('did not finish within 0.3s');
    await expect(sourceOf({ git }, {}, AbortSignal.timeout(200)).read()).rejects.toThrow('aborted');
  });
});
