import { chmod, mkdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { parse } from 'yaml';
import { type Json, textAt } from '../../json/value.js';
import { SandboxError } from '../errors.js';
import { cachePath, checkCached, ensureCached } from './cache.js';
import type { InstallContext } from './context.js';
import { downloadFile, downloadText } from './download.js';
import { isExecutable } from './search.js';

/** An environment variable of the same name overrides each URL, for example to use a mirror. */
const DEFAULT_URLS = {
  VCSYNC_ENVTEST_INDEX_URL:
    'https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml',
  VCSYNC_ENVTEST_URL: 'https://github.com/kubernetes-sigs/controller-tools/releases/download',
  VCSYNC_KUBERNETES_URL: 'https://dl.k8s.io/release',
};

const ENVTEST_PROGRAMS = ['etcd', 'kube-apiserver', 'kubectl'];
const GO_ARCHITECTURES: Partial<Record<string, string>> = { x64: 'amd64', ppc64: 'ppc64le' };
const ARCHITECTURE = GO_ARCHITECTURES[process.arch] ?? process.arch;

export function envtestPath(env: NodeJS.ProcessEnv, version: string): string {
  return cachePath(env, `envtest-${version}`);
}

export function controllerManagerPath(env: NodeJS.ProcessEnv, version: string): string {
  return cachePath(env, `kube-controller-manager-${version}`);
}

/** Returns a directory with etcd, kube-apiserver and kubectl, from the envtest archive of that version. */
export async function installEnvtest(version: string, context: InstallContext): Promise<string> {
  const path = envtestPath(context.env, version);
  await ensureCached(path, async ({ target, scratch }) => {
    const name = `envtest-v${version}-${process.platform}-${ARCHITECTURE}.tar.gz`;
    const hex = await publishedSha512(version, name, context);
    const archive = join(scratch, name);
    const url = `${urlOf(context, 'VCSYNC_ENVTEST_URL')}/envtest-v${version}/${name}`;
    await downloadFile(url, archive, { algorithm: 'sha512', hex }, context);
    await unpack(archive, target);
    const missing = ENVTEST_PROGRAMS.find((program) => !isExecutable(join(target, program)));
    if (missing !== undefined) throw new SandboxError(`${url} holds no ${missing}; nothing was installed`);
  });
  checkCached(path, ENVTEST_PROGRAMS);
  return path;
}

/** Returns the path of kube-controller-manager, which the envtest archives lack. */
export async function installControllerManager(version: string, context: InstallContext): Promise<string> {
  const name = 'kube-controller-manager';
  if (process.platform !== 'linux') {
    throw new SandboxError(`Kubernetes publishes ${name} for Linux only; put one on PATH, or do without it`);
  }
  const path = controllerManagerPath(context.env, version);
  await ensureCached(path, async ({ target }) => {
    const url = `${urlOf(context, 'VCSYNC_KUBERNETES_URL')}/v${version}/bin/linux/${ARCHITECTURE}/${name}`;
    const hex = /^[\da-f]{64}\b/i.exec(await downloadText(`${url}.sha256`, context))?.[0];
    if (hex === undefined) throw new SandboxError(`${url}.sha256 holds no SHA-256 checksum`);
    await mkdir(target);
    await downloadFile(url, join(target, name), { algorithm: 'sha256', hex }, context);
    await chmod(join(target, name), 0o755);
  });
  checkCached(path, [name]);
  return join(path, name);
}

function urlOf({ env }: InstallContext, variable: keyof typeof DEFAULT_URLS): string {
  return (env[variable] || DEFAULT_URLS[variable]).replace(/\/$/, '');
}

async function publishedSha512(version: string, name: string, context: InstallContext): Promise<string> {
  const url = urlOf(context, 'VCSYNC_ENVTEST_INDEX_URL');
  const text = await downloadText(url, context);
  let index: Json;
  try {
    index = parse(text, { logLevel: 'error' }) as Json;
  } catch (cause) {
    throw new SandboxError(`${url} is not an index of envtest releases`, { cause });
  }
  const hex = textAt(index, 'releases', `v${version}`, name, 'hash');
  if (hex === undefined) throw new SandboxError(`${url} lists no ${name}`);
  return hex;
}

/** Extracts only the envtest programs, from any directory in the archive. */
async function unpack(archive: string, target: string): Promise<void> {
  const { extract } = await import('tar');
  await mkdir(target);
  await extract({
    file: archive,
    cwd: target,
    strict: true,
    preserveOwner: false,
    filter: (path, entry) => 'type' in entry && entry.type === 'File' && ENVTEST_PROGRAMS.includes(basename(path)),
    onReadEntry: (entry) => {
      entry.path = basename(entry.path);
      entry.mode = 0o755;
    },
  });
}
