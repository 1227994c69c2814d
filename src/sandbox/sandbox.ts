import { type ClusterOptions, type ControlPlane, startControlPlane } from './control-plane.js';
import { type SandboxError, SandboxUsageError } from './errors.js';
import { startEtcd } from './etcd.js';
import { failureOf, type RunningProcess } from './process.js';
import type { Programs } from './programs.js';
import { Workspace } from './workspace.js';

export interface SandboxOptions {
  programs: Programs;
  /**
   * The directory for the sandbox's files. It is created if necessary, and only the sandbox's own files are removed
   * from it. The default is a temporary directory, which is removed completely.
   */
  directory?: string;
  /** Aborting this signal stops the sandbox, even during startup. */
  signal?: AbortSignal;
}

/** Real control planes on loopback that share one etcd. Their processes and files do not outlive this process. */
export interface Sandbox {
  readonly directory: string;
  /** Resolves if a program exits unexpectedly, with an error that has the end of its log. Never rejects. */
  readonly crashed: Promise<SandboxError>;
  /** Resolves once the cluster is ready. Safe to call concurrently. */
  addCluster(options: ClusterOptions): Promise<ControlPlane>;
  /** Writes a new file into the directory, to be removed with the sandbox, and returns its path. */
  addFile(name: string, content: string): string;
  /** Compacts etcd to its current revision. */
  compact(): Promise<void>;
  /** Ends every process and removes our files. Safe to call more than once. */
  stop(): Promise<void>;
}

const DNS_LABEL = /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/;

export async function startSandbox({ programs, directory, signal }: SandboxOptions): Promise<Sandbox> {
  signal?.throwIfAborted();
  const workspace = new Workspace(directory);
  // A failure to clean up is reported to whoever calls `stop`.
  signal?.addEventListener('abort', () => void workspace.close(signal.reason).catch(() => undefined), {
    signal: workspace.signal,
  });
  const etcd = await startEtcd(workspace, programs.etcd).catch(async (error: unknown) => {
    await workspace.close();
    throw error;
  });

  let reportCrash: (error: Promise<SandboxError>) => void;
  const crashed = new Promise<SandboxError>((resolve) => (reportCrash = resolve));
  const onCrash = (running: RunningProcess): void => {
    if (!workspace.signal.aborted) reportCrash(running.ended.then((how) => failureOf(running, how)));
  };
  void etcd.process.ended.then(() => onCrash(etcd.process));

  const names = new Set<string>();
  return {
    directory: workspace.directory,
    crashed,
    async addCluster(options) {
      const { name } = options;
      if (!DNS_LABEL.test(name)) throw new SandboxUsageError(`the cluster name "${name}" is not a DNS label`);
      if (names.has(name)) throw new SandboxUsageError(`the sandbox already has a cluster called ${name}`);
      names.add(name);
      try {
        return await startControlPlane({ workspace, etcd, programs, onCrash }, options);
      } catch (error) {
        names.delete(name);
        throw error;
      }
    },
    addFile: (name, content) => workspace.writeUserFile(name, content),
    compact: () => etcd.compact(),
    stop: () => workspace.close(),
  };
}
