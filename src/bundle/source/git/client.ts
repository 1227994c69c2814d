import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { devNull, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { GitConfig } from '../../../config/git-schema.js';
import { outputOf, type SourceContext } from '../command.js';
import { causeLine, RepositoryReadError, SourceError } from '../errors.js';
import { withTempDir } from '../temp-dir.js';
import { accessTo, publicUrl, type GitAccess } from './access.js';
import { listingRefspecs, refsInLsRemote, refsInTrace, type RefListing } from './ref-listing.js';

/** The full name of a remote ref, and the commit that it points to. */
export interface ResolvedRef {
  readonly ref: string;
  readonly commit: string;
}

/** A file, folder, symlink or submodule in a commit. */
export interface GitEntry {
  readonly mode: string;
  readonly id: string;
  readonly sizeBytes: number;
  readonly path: string;
}

export const COMMIT_ID = /^(?:[\da-f]{40}|[\da-f]{64})$/i;
const FETCHED = 'refs/vcsync/fetched';
/** Only these git variables are inherited. Others could select another repository or trace a credential. */
const INHERITED_GIT_VARIABLES = /^GIT_(?:SSL_CA|CONFIG_(?:GLOBAL|SYSTEM|NOSYSTEM)$|EXEC_PATH$)/;
const SETTINGS = [`core.hooksPath=${devNull}`, 'gc.auto=0', 'maintenance.auto=false', 'protocol.version=2'];
/** With these, a fetch stores a large file compressed as it arrives, and does not unpack it in memory. */
const FETCH_SETTINGS = ['-c', 'core.bigFileThreshold=8m', '-c', 'fetch.unpackLimit=1'];
const FETCH_FLAGS = ['--quiet', '--no-tags', '--no-recurse-submodules', '--no-write-fetch-head'];
const UNATTENDED = {
  GIT_TERMINAL_PROMPT: '0',
  GIT_ASKPASS: '',
  SSH_ASKPASS_REQUIRE: 'never',
  GCM_INTERACTIVE: 'never',
  GIT_ALLOW_PROTOCOL: 'file:http:https:ssh',
  LC_ALL: 'C',
};
/** The user's filters and line endings must not change what a commit holds. */
const OFFLINE: GitAccess = {
  env: { GIT_CONFIG_GLOBAL: devNull, GIT_CONFIG_NOSYSTEM: '1' },
  settings: [`core.attributesFile=${devNull}`],
  secrets: [],
};

function causeOf(stderr: string, credentialsRemedy: string): string {
  if (/could not read (?:Username|Password)/.test(stderr)) return `it asks for credentials; ${credentialsRemedy}`;
  if (stderr.includes('Host key verification failed')) return "the server's key is not a known one; see knownHostsFile";
  return stderr
    .replace(/^(?:fatal: Could not read from remote|Please make sure you|and the repository exists|hint:).*/gm, '')
    .replace(/^(?:fatal|error): /gm, '');
}

/** The git commands that a source needs. User input always follows `--` or `refs/`, so it cannot be an option. */
export class GitClient {
  /** The URL without credentials, which is safe to show. */
  readonly url: string;

  constructor(
    private readonly git: GitConfig,
    private readonly context: SourceContext,
    /** What the user should do if the server asks for credentials. */
    private readonly credentialsRemedy = 'set passwordFile',
  ) {
    this.url = publicUrl(git.url);
  }

  get isPinned(): boolean {
    return COMMIT_ID.test(this.git.ref);
  }

  /** Asks the remote which commit the ref points to, unless the ref is a commit ID. */
  async resolveRef(): Promise<ResolvedRef> {
    const { ref } = this.git;
    if (this.isPinned) return { ref: ref.toLowerCase(), commit: ref.toLowerCase() };
    const names = ref === 'HEAD' || ref.startsWith('refs/') ? [ref] : [`refs/heads/${ref}`, `refs/tags/${ref}`];
    const ids = await this.listRefs(names);
    const [resolved, other] = names.flatMap((name) => {
      const commit = ids.get(`${name}^{}`) ?? ids.get(name) ?? '';
      return COMMIT_ID.test(commit) ? [{ ref: name, commit }] : [];
    });
    if (!resolved) {
      const hint = /^[\da-f]{7,}$/i.test(ref) ? '; give a commit by its full ID' : '';
      throw new SourceError(
        `${this.url} has no ${ref === 'HEAD' ? 'default branch; set ref' : `branch or tag ${ref}`}${hint}`,
      );
    }
    if (other && other.commit !== resolved.commit)
      throw new SourceError(`${ref} is both a branch and a tag of ${this.url}; write ${resolved.ref} or ${other.ref}`);
    return resolved;
  }

  /** Fetches one commit into a new bare repository and returns its ID. The ID is newer if the ref has just moved. */
  async fetch({ ref, commit }: ResolvedRef, repository: string): Promise<string> {
    const failure = `cannot fetch ${this.git.ref} from ${this.url}`;
    const format = commit.length === 64 ? 'sha256' : 'sha1';
    await this.run(['init', '--quiet', '--bare', '--template=', `--object-format=${format}`, repository], failure);
    const flags = [...FETCH_FLAGS, '--depth=1'];
    await this.runWithCredentials(
      [...FETCH_SETTINGS, `--git-dir=${repository}`, 'fetch', ...flags, '--', this.url, `+${ref}:${FETCHED}`],
      failure,
    );
    const fetched = await this.run(
      [`--git-dir=${repository}`, 'rev-parse', '--verify', `${FETCHED}^{commit}`],
      failure,
    );
    return this.isPinned ? commit : fetched.trim();
  }

  /** The entries of a commit or a folder, with paths that start there. No file is unpacked. */
  async listTree(repository: string, id: string, isRecursive: boolean): Promise<GitEntry[]> {
    const listing = await this.inRepository(repository, [
      'ls-tree',
      '-z',
      '-l',
      ...(isRecursive ? ['-r', '-t'] : []),
      id,
    ]);
    return listing
      .split('\0')
      .slice(0, -1)
      .map((line) => {
        const [, mode, entryId, size, path] = /^(\d+) \w+ ([\da-f]+) +(\d+|-)\t(.*)$/s.exec(line) ?? [];
        if (mode === undefined || entryId === undefined || path === undefined)
          throw new RepositoryReadError(`cannot check out ${this.url}: a file of the commit is missing`);
        return { mode, id: entryId, sizeBytes: size === '-' ? 0 : Number(size), path };
      });
  }

  async readBlob(repository: string, id: string): Promise<string> {
    return this.inRepository(repository, ['cat-file', 'blob', id]);
  }

  /** Returns the last value of each key in the text of a `.gitmodules`. No `include` is followed. */
  async parseGitmodules(text: string): Promise<Map<string, string>> {
    const args = ['config', '--file=-', '--no-includes', '--null', '--list'];
    const listing = await this.run(args, '.gitmodules is not valid', OFFLINE, text);
    return new Map(
      listing.split('\0').map((setting) => {
        const [key = '', ...lines] = setting.split('\n');
        return [key, lines.join('\n')];
      }),
    );
  }

  /**
   * Writes only these files and symlinks under `files`, by checking out a tree that holds nothing else. That tree and
   * the index are kept in `tempDir`, so the repository is only read.
   */
  async checkOut(repository: string, entries: readonly GitEntry[], files: string, tempDir: string): Promise<void> {
    const objects = await mkdtemp(join(tempDir, 'objects-'));
    await mkdir(join(objects, 'info'));
    await writeFile(join(objects, 'info', 'alternates'), `${join(repository, 'objects')}\n`);
    const env = { GIT_INDEX_FILE: join(objects, 'index'), GIT_OBJECT_DIRECTORY: objects, GIT_WORK_TREE: files };
    const input = entries.map(({ mode, id, path }) => `${mode} ${id}\t${path}\0`).join('');
    await this.inRepository(repository, ['update-index', '-z', '--index-info'], env, input);
    const tree = await this.inRepository(repository, ['write-tree'], env);
    await this.inRepository(repository, ['read-tree', '--reset', '-u', tree.trim()], env);
  }

  /** Asks the server only for the refs that start with these names, and fetches no object. */
  private async listRefs(names: readonly string[]): Promise<RefListing> {
    const failure = `cannot read ${this.url}`;
    const traced = await withTempDir(resolve(tmpdir()), 'TMPDIR', async (repository) => {
      const trace = join(repository, 'packets');
      await this.run(['init', '--quiet', '--bare', '--template=', repository], failure);
      await writeFile(trace, '');
      await this.runWithCredentials(
        [`--git-dir=${repository}`, 'fetch', ...FETCH_FLAGS, '--', this.url, ...listingRefspecs(names)],
        failure,
        { GIT_TRACE_PACKET: trace, GIT_TRACE_BARE: '1' },
      );
      return refsInTrace(trace, names);
    });
    if (traced) return traced;
    // The trace is incomplete, or the remote sends no packets, as with a file from `git bundle` or a dumb HTTP server.
    const patterns = names.flatMap((name) => [name, `${name}^{}`]);
    return refsInLsRemote(await this.runWithCredentials(['ls-remote', '--', this.url, ...patterns], failure));
  }

  private async inRepository(
    repository: string,
    args: readonly string[],
    env: NodeJS.ProcessEnv = {},
    input?: string,
  ): Promise<string> {
    const access = { ...OFFLINE, env: { ...OFFLINE.env, ...env } };
    try {
      return await this.run([`--git-dir=${repository}`, ...args], `cannot check out ${this.url}`, access, input);
    } catch (error) {
      throw error instanceof SourceError ? new RepositoryReadError(error.message) : error;
    }
  }

  private async runWithCredentials(
    args: readonly string[],
    failure: string,
    env: NodeJS.ProcessEnv = {},
  ): Promise<string> {
    const access = await accessTo(this.git);
    try {
      return await this.run(args, failure, { ...access, env: { ...access.env, ...env } });
    } finally {
      await access.release?.();
    }
  }

  private async run(args: readonly string[], failure: string, access = OFFLINE, input?: string): Promise<string> {
    const inherited = Object.entries(this.context.env).filter(
      ([name]) => !name.startsWith('GIT_') || INHERITED_GIT_VARIABLES.test(name),
    );
    return outputOf(
      {
        program: 'git',
        args: [...[...SETTINGS, ...access.settings].flatMap((setting) => ['-c', setting]), ...args],
        env: { ...Object.fromEntries(inherited), ...UNATTENDED, ...access.env },
        input,
        timeoutMs: this.git.timeout.ms,
        describeExcess: args.includes('ls-tree')
          ? (limitMib) => `the list of files under path exceeds ${limitMib} MiB; set a narrower path`
          : undefined,
        explain: (stderr) => `${failure}: ${causeLine(causeOf(stderr, this.credentialsRemedy), access.secrets)}`,
      },
      this.context,
    );
  }
}
