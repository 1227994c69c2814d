import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { rm, rmdir } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { codeOf, messageOf, SandboxError, SandboxUsageError } from './errors.js';
import { startCleanupProcess } from './cleanup-process.js';
import { type SpawnOptions, type RunningProcess, spawnLogged } from './process.js';

/** The files and processes of one sandbox. It removes exactly what it created, however this process ends. */
export class Workspace {
  /** The directory for files that the user needs, such as kubeconfigs. */
  readonly directory: string;
  /** A private folder for data, keys and logs. */
  readonly stateDirectory: string;
  readonly #paths = new Set<string>();
  readonly #madeDirectories: string[] = [];
  readonly #processes = new Set<RunningProcess>();
  readonly #cleanup;
  readonly #closing = new AbortController();
  #closed: Promise<void> | undefined;

  /** Without a directory, it creates a temporary one, which is later removed with all of its contents. */
  constructor(directory?: string) {
    try {
      if (directory === undefined) {
        this.directory = mkdtempSync(join(tmpdir(), 'vcsync-sandbox-'));
        this.#paths.add(this.directory);
      } else {
        this.directory = resolve(directory);
        this.#madeDirectories = makeDirectories(this.directory);
      }
      this.stateDirectory = mkdtempSync(join(this.directory, 'state-'));
    } catch (error) {
      throw new SandboxUsageError(`cannot keep a sandbox in ${directory ?? tmpdir()}: ${messageOf(error)}`);
    }
    this.#paths.add(this.stateDirectory);
    this.#cleanup = startCleanupProcess();
    this.#updateCleanupList();
  }

  /** Aborts once the workspace begins to close. */
  get signal(): AbortSignal {
    return this.#closing.signal;
  }

  /** Writes a new file into `directory`, and returns its path. It never overwrites a file. */
  writeUserFile(name: string, content: string): string {
    this.signal.throwIfAborted();
    const path = join(this.directory, name);
    try {
      writeFileSync(path, content, { flag: 'wx', mode: 0o600 });
    } catch (error) {
      if (codeOf(error) !== 'EEXIST') throw error;
      throw new SandboxUsageError(`${path} already exists; remove it, or choose another directory`);
    }
    this.#paths.add(path);
    this.#updateCleanupList();
    return path;
  }

  /** Writes a file below the private folder, and returns its path. */
  writeStateFile(name: string, content: string): string {
    this.signal.throwIfAborted();
    const path = join(this.stateDirectory, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { mode: 0o600 });
    return path;
  }

  spawn(options: SpawnOptions): RunningProcess {
    this.signal.throwIfAborted();
    const running = spawnLogged(options, this.stateDirectory);
    this.#processes.add(running);
    this.#updateCleanupList();
    void running.ended.then(() => {
      this.#processes.delete(running);
      this.#updateCleanupList();
    });
    return running;
  }

  /** Stops all processes and removes the files. It can be called repeatedly. Work in progress fails with `reason`. */
  close(reason: unknown = new SandboxError('the sandbox has stopped')): Promise<void> {
    this.#closing.abort(reason);
    return (this.#closed ??= this.#clear());
  }

  async #clear(): Promise<void> {
    await Promise.all([...this.#processes].map((running) => running.stop()));
    try {
      for (const path of this.#paths) await rm(path, { recursive: true, force: true, maxRetries: 5 });
      // A directory that contains someone else's files is kept.
      for (const path of this.#madeDirectories) await rmdir(path).catch(() => undefined);
    } finally {
      await this.#cleanup.stop();
    }
  }

  #updateCleanupList(): void {
    this.#cleanup.update({
      pids: [...this.#processes].flatMap(({ pid }) => pid ?? []),
      paths: [...this.#paths],
      directories: this.#madeDirectories,
    });
  }
}

/** Creates a directory and its parents. Returns the directories that it created, innermost first. */
function makeDirectories(directory: string): string[] {
  const outermost = mkdirSync(directory, { recursive: true });
  const made: string[] = [];
  for (let path = directory; outermost !== undefined && path.startsWith(outermost); path = dirname(path)) {
    made.push(path);
  }
  return made;
}
