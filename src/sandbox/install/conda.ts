import { existsSync } from 'node:fs';
import { basename, join } from 'node:path';
import { SandboxError } from '../errors.js';
import { failureOf, spawnLogged, SUCCEEDED } from '../process.js';
import { cachePath, checkCached, ensureCached, type Staging } from './cache.js';
import type { InstallContext } from './context.js';
import { directoriesOf, executablesIn, isExecutable } from './search.js';

/** Pinned conda-forge packages. Their programs must still run after their directory is renamed, as Go programs do. */
export interface CondaPackages {
  /** The name of the cache entry. Change it whenever the packages change. */
  readonly name: string;
  /** Such as `etcd=3.4.16`. */
  readonly packages: readonly string[];
  /** The programs that the packages must install. */
  readonly programs: readonly string[];
}

const HEARTBEAT_MS = 5_000;

export function findCondaClient(env: NodeJS.ProcessEnv): string | undefined {
  const onPath = ['micromamba', 'mamba', 'conda'].flatMap((name) => executablesIn(directoriesOf(env.PATH), name));
  // A client that is set up as a shell function may not be on PATH.
  return [...onPath, env.MAMBA_EXE, env.CONDA_EXE].find((path) => path !== undefined && isExecutable(path));
}

export function areCondaPackagesCached(set: CondaPackages, env: NodeJS.ProcessEnv): boolean {
  return existsSync(cachePath(env, set.name));
}

/** Returns the directory with the packages' programs. It installs the packages first if they are not cached. */
export async function installWithConda(set: CondaPackages, context: InstallContext): Promise<string> {
  const path = cachePath(context.env, set.name);
  const files = set.programs.map((program) => join('bin', program));
  await ensureCached(path, async (staging) => {
    const client = findCondaClient(context.env);
    if (client === undefined) {
      throw new SandboxError(`installing ${set.packages.join(', ')} needs micromamba, mamba or conda on PATH`);
    }
    context.progress?.(`Installing ${set.packages.join(', ')} with ${basename(client)} into ${path}`);
    await runClient(client, set, staging, context);
    const missing = files.find((file) => !isExecutable(join(staging.target, file)));
    if (missing !== undefined) throw new SandboxError(`${basename(client)} did not install ${missing}`);
  });
  checkCached(path, files);
  return join(path, 'bin');
}

async function runClient(client: string, set: CondaPackages, staging: Staging, context: InstallContext): Promise<void> {
  const { env, progress, signal } = context;
  signal?.throwIfAborted();
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  const running = spawnLogged(
    {
      title: basename(client),
      program: client,
      args: ['create', '--yes', '--prefix', staging.target, ...channel, ...set.packages],
      env: {
        ...env,
        // Concurrent conda clients can corrupt a shared package cache.
        CONDA_PKGS_DIRS: staging.scratch,
        // The prefix is about to be renamed, so it must not be listed among the user's environments.
        CONDA_REGISTER_ENVS: 'false',
      },
      logFile: join(staging.scratch, 'install.log'),
    },
    staging.scratch,
  );
  staging.killOnExit(running.pid === undefined ? [] : [-running.pid]);
  const cancel = (): void => void running.stop();
  signal?.addEventListener('abort', cancel);
  let elapsedMs = 0;
  const heartbeat = setInterval(() => {
    progress?.(`Still installing ${set.name} (${(elapsedMs += HEARTBEAT_MS) / 1000} s)`);
  }, HEARTBEAT_MS);
  const how = await running.ended;
  clearInterval(heartbeat);
  signal?.removeEventListener('abort', cancel);
  staging.killOnExit([]);
  signal?.throwIfAborted();
  if (how !== SUCCEEDED) throw await failureOf(running, how);
}
