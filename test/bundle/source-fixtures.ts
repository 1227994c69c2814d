import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { InputProblemCollector } from '../../src/bundle/manifest/input-problems.js';
import { manifestsIn } from '../../src/bundle/manifest/manifests.js';
import { openSource, type BundleSource } from '../../src/bundle/source/source.js';
import { bundlesSchema } from '../../src/config/bundle-schema.js';
import { createServingCertificate } from '../../src/pki/in-memory-authority.js';
import { folderOf, textOf, type Input } from './fixtures.js';

/** A source with a home folder, and so a cache, of its own unless `env` gives one. */
export function sourceOf(
  source: object,
  env: NodeJS.ProcessEnv = {},
  signal = new AbortController().signal,
): BundleSource {
  const [bundle] = bundlesSchema.parse([{ name: 'base', namespace: 'shop', source }]);
  return openSource(bundle!, { env: { PATH: process.env.PATH, HOME: folderOf({}), ...env }, signal });
}

export async function manifestsOf(source: BundleSource) {
  const inputProblems = new InputProblemCollector(() => undefined);
  const manifests = (await source.read()).documents.flatMap((file) => manifestsIn(file, inputProblems));
  inputProblems.throwIfErrors();
  return manifests;
}

export const namesIn = async (source: BundleSource) =>
  (await manifestsOf(source)).map(({ object }) => object.metadata.name);

export const CHART_YAML = 'apiVersion: v2\nname: shop\nversion: 1.0.0\n';
export const LFS_POINTER = `version https://git-lfs.github.com/spec/v1\noid sha256:${'a'.repeat(64)}\nsize 12345\n`;

export type Files = Record<string, Input | { symlink: string }>;

export function newRepository(files: Files) {
  const url = folderOf({});
  const git = (...args: string[]) =>
    execFileSync('git', ['-C', url, '-c', 'user.name=Test', '-c', 'user.email=test@example.test', ...args], {
      encoding: 'utf8',
      env: { PATH: process.env.PATH },
    }).trim();
  const commit = (changed: Files = {}) => {
    for (const [name, content] of Object.entries(changed)) {
      mkdirSync(dirname(join(url, name)), { recursive: true });
      rmSync(join(url, name), { recursive: true, force: true });
      if (typeof content === 'object' && 'symlink' in content) symlinkSync(content.symlink, join(url, name));
      else writeFileSync(join(url, name), textOf(content));
    }
    git('add', '--all');
    git('commit', '--quiet', '--allow-empty', '--message=Change');
    return git('rev-parse', 'HEAD');
  };
  const commitIndex = () => {
    git('commit', '--quiet', '--message=Change');
    return git('rev-parse', 'HEAD');
  };
  /** Puts a submodule in the place of whatever is at the path. Without a URL, `.gitmodules` stays as it is. */
  const commitSubmodule = (path: string, id = '1'.repeat(40), submoduleUrl?: string) => {
    git('rm', '-r', '--cached', '--quiet', '--ignore-unmatch', '--', path);
    rmSync(join(url, path), { recursive: true, force: true });
    mkdirSync(join(url, path), { recursive: true });
    git('update-index', '--add', '--cacheinfo', `160000,${id},${path}`);
    if (submoduleUrl !== undefined) {
      git('config', '--file=.gitmodules', `submodule.${path}.path`, path);
      git('config', '--file=.gitmodules', '--', `submodule.${path}.url`, submoduleUrl);
      git('add', '.gitmodules');
    }
    return commitIndex();
  };
  /** Commits one content under many paths, which takes no room in the working tree. */
  const commitCopies = (content: string, paths: string[]) => {
    const id = git('hash-object', '-w', join(folderOf({ content }), 'content'));
    git('update-index', '--add', ...paths.flatMap((path) => ['--cacheinfo', `100644,${id},${path}`]));
    return commitIndex();
  };
  git('init', '--quiet', '--initial-branch=main');
  return { url, git, commit, commitSubmodule, commitCopies, first: commit(files) };
}

/**
 * `git http-backend` behind HTTPS, and a password if there is a `login`. Under /silent it never answers, and under
 * /private it refuses everyone. `traffic` has each request, and the size of its answer.
 */
export async function serveRepository(folder: string, login?: string, { protocolVersion = 2 } = {}) {
  const traffic: { path: string; authorization: string | undefined; body: string; answerBytes: number }[] = [];
  const { certPem, keyPem, caPem } = await createServingCertificate();
  const server = createServer({ cert: certPem, key: keyPem }, (request, response) => {
    const { pathname, search } = new URL(request.url!, 'https://localhost');
    if (pathname.startsWith('/silent')) return;
    const { authorization } = request.headers;
    const exchange = { path: pathname, authorization, body: '', answerBytes: 0 };
    traffic.push(exchange);
    if (pathname.startsWith('/private') || (login !== undefined && authorization !== `Basic ${btoa(login)}`)) {
      response.writeHead(401, { 'www-authenticate': 'Basic realm="git"' }).end();
      return;
    }
    const backend = spawn('git', ['http-backend'], {
      env: {
        ...{ PATH: process.env.PATH, GIT_PROJECT_ROOT: folder, GIT_HTTP_EXPORT_ALL: '1', PATH_INFO: pathname },
        ...{ REQUEST_METHOD: request.method, QUERY_STRING: search.slice(1) },
        ...{
          CONTENT_TYPE: request.headers['content-type'],
          GIT_PROTOCOL: protocolVersion === 2 ? (request.headers['git-protocol'] as string) : '',
        },
      },
    });
    request.on('data', (chunk: Buffer) => (exchange.body += chunk.toString()));
    request.pipe(backend.stdin.on('error', () => undefined));
    void buffer(backend.stdout).then((output) => {
      exchange.answerBytes = output.length;
      const end = output.indexOf('\r\n\r\n');
      const headers = output.subarray(0, end).toString().split('\r\n');
      response
        .writeHead(200, Object.fromEntries(headers.map((line) => line.split(': '))))
        .end(output.subarray(end + 4));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { host, traffic, caFile: join(folderOf({ ca: caPem }), 'ca') };
}
