import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { SandboxError, SandboxUsageError } from './errors.js';
import { type CondaPackages, findCondaClient, installWithConda, areCondaPackagesCached } from './install/conda.js';
import type { InstallContext } from './install/context.js';
import { directoriesOf, executablesIn } from './install/search.js';
import { controllerManagerPath, envtestPath, installControllerManager, installEnvtest } from './install/upstream.js';

/** The absolute paths of the programs that a control plane needs. */
export interface Programs {
  etcd: string;
  apiServer: string;
  /** Always set if the caller asked for the controller manager. */
  controllerManager?: string;
  kubectl?: string;
  /** The API server's version, such as `1.34.3`. */
  version: string;
}

const PINNED = {
  '1.34': { conda: '1.34.3', upstream: '1.34.1' },
  '1.30': { conda: '1.30.3', upstream: '1.30.0' },
};
const DEFAULT_VERSION = '1.34';
const OLDEST_MINOR = 30;

export type KubernetesVersion = keyof typeof PINNED;
export const KUBERNETES_VERSIONS = Object.keys(PINNED) as KubernetesVersion[];

export interface ProgramOptions extends InstallContext {
  /** The required minor version. By default, any installed version from 1.30 on is used, or else 1.34 is installed. */
  version?: KubernetesVersion;
  /** Whether kube-controller-manager is needed. */
  controllerManager?: boolean;
}

/** Looks in KUBEBUILDER_ASSETS and on PATH, then in the user's cache, and installs into the cache as a last resort. */
export async function findPrograms(options: ProgramOptions): Promise<Programs> {
  const present = await findPresent(options);
  options.signal?.throwIfAborted();
  if (present) return present;
  const pinned = PINNED[options.version ?? DEFAULT_VERSION];
  if (chooseInstaller(pinned, options) === 'upstream') return fromUpstream(pinned.upstream, options);
  const mayFallBack =
    !options.env.VCSYNC_INSTALLER && !areCondaPackagesCached(condaPackages(pinned.conda), options.env);
  try {
    return await fromConda(pinned.conda, options);
  } catch (error) {
    options.signal?.throwIfAborted();
    if (!mayFallBack || !(error instanceof SandboxError)) throw error;
    return fallBack(pinned.upstream, options, error);
  }
}

/** Tries the upstream releases after a conda install failed. If that fails too, the error describes both failures. */
async function fallBack(version: string, options: ProgramOptions, first: SandboxError): Promise<Programs> {
  options.progress?.("The conda install has failed; trying upstream's releases");
  try {
    return await fromUpstream(version, options);
  } catch (error) {
    options.signal?.throwIfAborted();
    if (!(error instanceof SandboxError)) throw error;
    throw new SandboxError(`${first.message}\nUpstream's releases failed too: ${error.message}`, { cause: error });
  }
}

async function findPresent({ env, version, controllerManager }: ProgramOptions): Promise<Programs | undefined> {
  const directories = [...directoriesOf(env.KUBEBUILDER_ASSETS), ...directoriesOf(env.PATH)];
  for (const apiServer of executablesIn(directories, 'kube-apiserver')) {
    const found = await versionOf(apiServer);
    if (!found || (version === undefined ? found.minor < OLDEST_MINOR : `1.${found.minor}` !== version)) continue;
    const nearest = (name: string): string[] => executablesIn([dirname(apiServer), ...directories], name);
    const [etcd] = nearest('etcd');
    const manager = await firstOfMinor(nearest('kube-controller-manager'), found.minor);
    if (etcd === undefined || (controllerManager && manager === undefined)) continue;
    return { etcd, apiServer, controllerManager: manager, kubectl: nearest('kubectl')[0], version: found.text };
  }
  return undefined;
}

async function firstOfMinor(programs: readonly string[], minor: number): Promise<string | undefined> {
  for (const program of programs) if ((await versionOf(program))?.minor === minor) return program;
  return undefined;
}

/** Returns a program's Kubernetes version, or undefined if the program does not run on this machine. */
async function versionOf(program: string): Promise<{ text: string; minor: number } | undefined> {
  const output = await promisify(execFile)(program, ['--version'], { timeout: 30_000 }).catch(() => undefined);
  const [, text, minor] = /\bv(1\.(\d+)\.\d+)/.exec(output?.stdout ?? '') ?? [];
  return text === undefined ? undefined : { text, minor: Number(minor) };
}

function chooseInstaller(
  pinned: (typeof PINNED)[KubernetesVersion],
  { env, controllerManager }: ProgramOptions,
): 'conda' | 'upstream' {
  const chosen = env.VCSYNC_INSTALLER;
  if (chosen === 'conda' || chosen === 'upstream') return chosen;
  if (chosen) throw new SandboxUsageError(`VCSYNC_INSTALLER is "${chosen}"; set it to conda or upstream`);
  if (areCondaPackagesCached(condaPackages(pinned.conda), env)) return 'conda';
  const hasUpstream =
    existsSync(envtestPath(env, pinned.upstream)) &&
    (!controllerManager || existsSync(controllerManagerPath(env, pinned.upstream)));
  return hasUpstream || findCondaClient(env) === undefined ? 'upstream' : 'conda';
}

function condaPackages(version: string): CondaPackages {
  return {
    name: `kubernetes-${version}`,
    packages: [`kubernetes-server=${version}`, `kubernetes-client=${version}`, 'etcd=3.4.16'],
    programs: ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kubectl'],
  };
}

async function fromConda(version: string, options: ProgramOptions): Promise<Programs> {
  const directory = await installWithConda(condaPackages(version), options);
  return { ...programsIn(directory, version), controllerManager: join(directory, 'kube-controller-manager') };
}

async function fromUpstream(version: string, options: ProgramOptions): Promise<Programs> {
  const programs = programsIn(await installEnvtest(version, options), version);
  if (!options.controllerManager) return programs;
  return { ...programs, controllerManager: await installControllerManager(version, options) };
}

function programsIn(directory: string, version: string): Programs {
  return {
    etcd: join(directory, 'etcd'),
    apiServer: join(directory, 'kube-apiserver'),
    kubectl: join(directory, 'kubectl'),
    version,
  };
}
