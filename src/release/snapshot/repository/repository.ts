// Stores and reads snapshots in a restic repository.
import PQueue from 'p-queue';
import { stringifyJson, tryParseJson } from '../../../json/text.js';
import { numberAt } from '../../../json/value.js';
import { FORMAT_VERSION, manifestSchema, type Manifest, type Part } from '../format.js';
import type { Chunks } from '../jobs/command.js';
import { inFrames, READ_FRAMES_SCRIPT } from '../jobs/framing.js';
import { countUnreadVolumes } from '../volumes/unread.js';
import { detailOf, failureOf, RepositoryError } from './failure.js';
import type { Restic } from './restic.js';
import { planRetention } from './retention.js';
import {
  resticSnapshotsSchema,
  storedPartsOf,
  tagFlags,
  UNREAD_VOLUMES_TAG,
  VCSYNC_TAG,
  type PartKind,
  type PartOwner,
  type StoredPart,
} from './tags.js';

const MANIFEST_FILE = 'manifest.json';
/** Each run of restic spends half a second and 60 MiB on deriving its key. */
const MAX_CONCURRENT_READS = 3;
/** The arguments of an exec are in its URL. */
const MAX_IDS_PER_RUN = 50;

export interface RepositoryOptions extends PartOwner {
  readonly progress: (text: string) => void;
  readonly close: () => Promise<void>;
}

/** One snapshot cannot be used, while the others may be fine. */
class UnreadableSnapshotError extends Error {
  override readonly name = 'UnreadableSnapshotError';
}

function parseManifest(text: string, id: string): Manifest {
  const json = tryParseJson(text);
  const version = numberAt(json, 'version') ?? 0;
  if (version > FORMAT_VERSION) {
    throw new UnreadableSnapshotError(
      `the snapshot ${id} has format version ${version}, and this vcsync reads up to version ${FORMAT_VERSION}; upgrade vcsync`,
    );
  }
  const manifest = manifestSchema.safeParse(json).data;
  if (manifest?.id === id) return manifest;
  throw new UnreadableSnapshotError(
    `the snapshot ${id} is damaged (its manifest is not valid); choose another snapshot`,
  );
}

/** Names the snapshot in an error about damaged data. Any other error is returned as it is. */
function aboutSnapshot(error: unknown, id: string, what: string): unknown {
  if (!(error instanceof RepositoryError) || error.kind !== 'damaged') return error;
  return new UnreadableSnapshotError(
    `the snapshot ${id} is damaged in ${what} (${error.detail}); choose another snapshot, and run \`restic check --read-data\``,
  );
}

export class Repository {
  constructor(
    private readonly restic: Restic,
    private readonly options: RepositoryOptions,
  ) {}

  /** This release's complete snapshots, oldest first. Each one that cannot be read is reported to `onUnreadable`. */
  async list(onUnreadable = this.options.progress): Promise<Manifest[]> {
    const { parts, damage } = await this.#listParts();
    if (damage) onUnreadable(damage.message);
    const queue = new PQueue({ concurrency: MAX_CONCURRENT_READS });
    const reads = this.#ownManifests(parts).map((part) => async () => {
      try {
        return [await this.#readManifest(part)];
      } catch (error) {
        if (!(error instanceof UnreadableSnapshotError)) throw error;
        onUnreadable(error.message);
        return [];
      }
    });
    return (await queue.addAll(reads).finally(() => queue.clear())).flat();
  }

  /** `latest` is this release's newest snapshot, and never an older one in its place. An ID may be any release's. */
  async find(id: string): Promise<Manifest> {
    const { parts, damage } = await this.#listParts();
    const isLatest = id === 'latest';
    const found = isLatest
      ? this.#ownManifests(parts).at(-1)
      : parts.find(({ kind, snapshotId }) => kind === 'manifest' && snapshotId === id);
    if (damage && (isLatest || !found)) throw damage;
    if (found) return this.#readManifest(found);
    const repository = `the repository of ${this.restic.settings.origin}`;
    throw new Error(
      isLatest
        ? `${repository} has no snapshot of the release ${this.options.releaseKey}; give the ID of another release's snapshot with --id`
        : `${repository} has no complete snapshot with the ID ${JSON.stringify(id)}; see \`vcsync snapshot list\``,
    );
  }

  /** Stores nothing if `chunks` throws, or the connection is cut. The file must not be empty. */
  async storeFile(snapshotId: string, fileName: string, chunks: Chunks): Promise<Part> {
    return this.#store(snapshotId, 'file', fileName, chunks);
  }

  /** Throws at the end unless it has yielded the whole file. */
  async *readFile(part: Part, fileName: string): AsyncGenerator<Uint8Array> {
    const { restic } = this;
    async function* dump(): AsyncGenerator<Uint8Array> {
      const end = yield* restic.stream(['dump', part.resticId, `/${fileName}`]);
      if (end.exitCode !== 0) throw failureOf(restic.settings, end);
    }
    let bytes = 0;
    for await (const chunk of dump()) {
      bytes += chunk.length;
      yield chunk;
    }
    if (bytes !== part.bytes)
      throw new Error(`received ${bytes} of the ${part.bytes} bytes of ${fileName}; run the command again`);
  }

  /** Completes the snapshot. */
  async storeManifest(manifest: Manifest): Promise<void> {
    const tags = countUnreadVolumes(manifest) > 0 ? [UNREAD_VOLUMES_TAG] : [];
    await this.#store(manifest.id, 'manifest', MANIFEST_FILE, [stringifyJson(manifestSchema.parse(manifest))], tags);
  }

  /** Reads every byte of every part where restic runs. restic checks each block against its hash. */
  async verify({ id, etcd, releaseState, volumes }: Manifest): Promise<void> {
    const parts = [
      { what: 'the etcd data', part: etcd },
      { what: "the release's state", part: releaseState },
      ...volumes.map(({ namespace, name, part }) => ({ what: `the volume ${namespace}/${name}`, part })),
    ];
    for (const { what, part } of parts) {
      await this.restic.run(['dump', '--target=/dev/null', part.resticId, '/']).catch((error: unknown) => {
        throw aboutSnapshot(error, id, what);
      });
    }
  }

  /** Deletes this release's older snapshots, and what its crashed runs have left. Returns the deleted IDs. */
  async applyRetention({ keep }: { keep: number }): Promise<string[]> {
    const { parts: stored, damage } = await this.#listParts();
    // The unreadable entry may be a manifest, whose parts would look like those of a crashed run.
    if (damage) throw damage;
    const { manifests, parts } = planRetention(stored, {
      releaseKey: this.options.releaseKey,
      keep,
      nowMs: Date.now(),
    });
    await this.#forget(manifests);
    await this.#forget(parts);
    if (manifests.length + parts.length > 0) await this.restic.run(['prune']);
    return manifests.map(({ snapshotId }) => snapshotId);
  }

  async close(): Promise<void> {
    await this.options.close();
  }

  #ownManifests(parts: readonly StoredPart[]): StoredPart[] {
    return parts.filter(({ kind, releaseKey }) => kind === 'manifest' && releaseKey === this.options.releaseKey);
  }

  /** restic skips an entry that it cannot read, and still succeeds. `damage` then says so. */
  async #listParts(): Promise<{ parts: StoredPart[]; damage?: Error }> {
    const { settings } = this.restic;
    const { stdout, stderr } = await this.restic.run(['snapshots', '--json', '--no-lock', `--tag=${VCSYNC_TAG}`]);
    const parts = storedPartsOf(resticSnapshotsSchema.parse(tryParseJson(stdout)));
    // An entry that no longer exists was deleted by another run's retention.
    const skipped = stderr
      .split('\n')
      .filter((line) => /^(Ignoring|could not load)/.test(line) && !line.includes('does not exist'));
    if (skipped.length === 0) return { parts };
    const damage = new Error(
      `the repository of ${settings.origin} has a damaged entry, which may be the newest snapshot ` +
        `(${detailOf(settings, skipped.join('\n'))}); name a snapshot by its ID, and run \`restic check\``,
    );
    return { parts, damage };
  }

  async #readManifest({ resticId, snapshotId }: StoredPart): Promise<Manifest> {
    try {
      const { stdout } = await this.restic.run(['dump', '--no-lock', resticId, `/${MANIFEST_FILE}`]);
      return parseManifest(stdout, snapshotId);
    } catch (error) {
      throw aboutSnapshot(error, snapshotId, 'its manifest');
    }
  }

  async #store(
    snapshotId: string,
    kind: PartKind,
    fileName: string,
    chunks: Chunks,
    tags: readonly string[] = [],
  ): Promise<Part> {
    const inputErrors: unknown[] = [];
    // On an error, end the input without its last frame, so that restic fails and removes its lock. Throwing would cut
    // the connection, which might kill restic first.
    async function* stdin(): AsyncGenerator<Uint8Array> {
      try {
        yield* inFrames(chunks);
      } catch (error) {
        inputErrors.push(error);
      }
    }
    const flags = [
      ...tagFlags(this.options, snapshotId, kind),
      ...tags.map((tag) => `--tag=${tag}`),
      `--host=${this.options.releaseKey}`,
    ];
    const source = [
      `--stdin-filename=${fileName}`,
      '--stdin-from-command',
      '--',
      'sh',
      '-c',
      `exec <&3; ${READ_FRAMES_SCRIPT}`,
    ];
    const { part, unreadErrors } = await this.restic
      .backUp([...flags, ...source], { stdin: stdin() })
      .catch((error: unknown) => {
        throw inputErrors.length > 0 ? inputErrors[0] : error;
      });
    if (unreadErrors !== undefined) throw failureOf(this.restic.settings, { exitCode: 1, stderr: unreadErrors });
    return part;
  }

  async #forget(parts: readonly StoredPart[]): Promise<void> {
    const ids = parts.map(({ resticId }) => resticId);
    for (let start = 0; start < ids.length; start += MAX_IDS_PER_RUN)
      await this.restic.run(['forget', ...ids.slice(start, start + MAX_IDS_PER_RUN)]);
  }
}
