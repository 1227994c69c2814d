import { backoffMs } from '../../queue/backoff.js';
import { equal, numberAt, textAt, type Json } from '../../json/value.js';
import { MANAGED_BY_LABEL } from '../../kinds/installers.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { ApiError, hasCode } from '../../kube/errors.js';
import { isLater } from '../../kube/informer/object-cache.js';
import { keyOf, type KubeObject, type Resource } from '../../kube/object.js';
import { isFull, packToFit, unpack } from './packing.js';
import {
  trimToLimits,
  emptyRecord,
  RECORD_VERSION,
  recordSchema,
  setEntry,
  type RecordState,
  type Problem,
} from './record.js';

export const SECRETS: Resource = { group: '', version: 'v1', kind: 'Secret', plural: 'secrets', namespaced: true };
export const RECORD_TYPE = 'vcsync.io/record';

const DATA_KEY = 'record.json.gz';
const MAX_ATTEMPTS = 5;

/** After this many writes within the window, changed problems are written in batches. */
const BURST = { writes: 16, windowMs: 30_000 };
/** A batch is written when no problem has changed for `quietMs`, or when it reaches its age limit or size limit. */
const BATCH = { quietMs: 250, maxAgeMs: 5_000, maxProblems: 1_000 };
const BATCH_RETRY = { baseMs: 500, capMs: 30_000 };

/** The Secret exists, but does not hold a record that this release can read. */
export class UnreadableRecordError extends Error {}

interface RecordEdit {
  /** Undefined for a request that only reads the record again. */
  readonly apply: ((draft: RecordState) => void) | undefined;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

/**
 * Stores one record. It uses a Secret, because the record holds the digest key. The Secret is written only when the
 * record changes, and edits that arrive during a write are combined into the next write.
 */
export class RecordStore {
  private current = emptyRecord();
  private secret: KubeObject | undefined;
  /** The version of the Secret that `state` is from. It is not `secret` after an older version was read. */
  private stateVersion: KubeObject['metadata'] | undefined;
  private fractionOfLimit = 0;
  private pendingEdits: RecordEdit[] = [];
  private flushing = false;
  private isStale = false;
  /** A write has failed without a clear answer, so the Secret may be newer than `state`. */
  private hasUnconfirmedWrite = false;
  private writtenAtMs: number[] = [];
  /** The problems that are in `state` but not yet in the Secret, by key. An empty list removes the entry. */
  private readonly batch = new Map<string, Problem[]>();
  private batchTimer: { readonly timer: NodeJS.Timeout; readonly sinceMs: number } | undefined;

  constructor(
    private readonly cluster: Cluster,
    readonly name: { readonly namespace: string; readonly name: string },
    /** Called when a batch could not be written. The write is retried. */
    private readonly onBatchError?: (error: unknown) => void,
    /**
     * What to do when the Secret goes back to an older version, as after a restore of its cluster. `keepState` stores
     * the newer state again. It suits a record whose objects are in another cluster, and so have not gone back.
     */
    private readonly onOlderVersion: 'accept' | 'keepState' = 'accept',
  ) {}

  /** The stored record, including the batch that is not written yet. It is an empty record if nothing is stored. */
  get state(): RecordState {
    return this.current;
  }

  get exists(): boolean {
    return this.secret !== undefined;
  }

  /** When the Secret was created. Undefined while it does not exist. */
  get createdAt(): string | undefined {
    return textAt(this.secret, 'metadata', 'creationTimestamp');
  }

  /** Whether the record is too large to take the problems of more objects. */
  get isFull(): boolean {
    return isFull({ fractionOfLimit: this.fractionOfLimit });
  }

  /**
   * Whether a watch reports a version other than the one in memory. Pass undefined for a deletion. The versions are
   * only tested for equality, because they go down when the host's etcd is restored.
   */
  isOtherVersion(resourceVersion: string | undefined): boolean {
    return resourceVersion === undefined || resourceVersion !== this.secret?.metadata.resourceVersion;
  }

  /** Reads what another process has stored, in sequence with our own writes. A deleted record is stored again. */
  async refresh(): Promise<void> {
    this.isStale = true;
    await this.update(() => undefined);
  }

  /** Call this before acting on `state`. It reads the record again if a write that failed may have been stored. */
  async reloadAfterUnconfirmedWrite(): Promise<void> {
    if (this.hasUnconfirmedWrite) await this.enqueue(undefined);
  }

  /** Reads the Secret. If it is gone, the state in memory is kept, and the next update stores it again. */
  async load(): Promise<void> {
    // The flag is cleared first, so that a `refresh` during this read causes another read.
    this.isStale = false;
    try {
      const secret = await this.cluster.get(SECRETS, this.name);
      if (secret && (await this.confirmVersionIsUsable(secret))) {
        this.setState(decodeRecord(secret, this.description));
        this.stateVersion = secret.metadata;
      }
      this.secret = secret;
      this.hasUnconfirmedWrite = false;
    } catch (error) {
      this.isStale = true;
      throw error;
    }
  }

  /** Resolves once the edit is stored. After a conflict the edit is applied again, to the newest state. */
  async update(apply: (draft: RecordState) => void): Promise<void> {
    return this.enqueue(apply);
  }

  /** Deletes the Secret, unless another process has changed it since it was read. No edit may be pending. */
  async delete(): Promise<void> {
    if (!this.secret) return;
    const { uid = '', resourceVersion } = this.secret.metadata;
    await this.cluster.delete(SECRETS, this.name, { uid, resourceVersion }).catch((error: unknown) => {
      if (!hasCode(error, 404)) throw error;
    });
    clearTimeout(this.batchTimer?.timer);
    this.batch.clear();
    this.secret = undefined;
  }

  /**
   * An older version may come from a restore, or only from an API server with stale data. A dry run of an update tells
   * them apart: it is refused with a conflict unless that version is the stored one.
   */
  private async confirmVersionIsUsable(secret: KubeObject): Promise<boolean> {
    if (!this.isOutdated(secret)) return true;
    if (this.onOlderVersion === 'keepState') return false;
    await this.cluster.update(SECRETS, secret, { dryRun: true });
    return true;
  }

  private isOutdated({ metadata: { uid, resourceVersion } }: KubeObject): boolean {
    if (this.stateVersion === undefined) return false;
    return uid === this.stateVersion.uid && isLater(this.stateVersion.resourceVersion, resourceVersion);
  }

  private async enqueue(apply: RecordEdit['apply']): Promise<void> {
    const stored = new Promise<void>((resolve, reject) => this.pendingEdits.push({ apply, resolve, reject }));
    if (!this.flushing) void this.flush();
    return stored;
  }

  /**
   * Replaces the problems of one object. During a burst of writes it resolves before they are stored. A crash can then
   * lose them, which only causes their Events to be repeated.
   */
  async setProblems(key: string, problems: readonly Problem[]): Promise<void> {
    const nowMs = performance.now();
    const isBurst = this.writtenAtMs.filter((atMs) => nowMs - atMs < BURST.windowMs).length >= BURST.writes;
    if (!isBurst && this.batch.size === 0) return this.update((draft) => putProblems(draft, key, [...problems]));
    if (this.batch.size >= BATCH.maxProblems) await this.writeBatch();
    this.setProblemsLater(key, problems);
  }

  /** Replaces the problems of one object in memory. They are stored with the next batch, which is retried. */
  setProblemsLater(key: string, problems: readonly Problem[]): void {
    const nowMs = performance.now();
    this.batch.set(key, [...problems]);
    putProblems(this.current, key, [...problems]);
    const sinceMs = this.batchTimer?.sinceMs ?? nowMs;
    this.writeBatchAfter(Math.min(BATCH.quietMs, sinceMs + BATCH.maxAgeMs - nowMs), sinceMs, 0);
  }

  /** Stores the problems that are waiting in the batch. Call it when the work is done. */
  async writeBatch(): Promise<void> {
    if (this.batch.size > 0) await this.update(() => undefined);
  }

  private writeBatchAfter(delayMs: number, sinceMs: number, failures: number): void {
    clearTimeout(this.batchTimer?.timer);
    const write = (): void => {
      this.batchTimer = undefined;
      this.writeBatch().catch((error: unknown) => {
        if (this.cluster.closed.aborted) return;
        this.onBatchError?.(error);
        this.writeBatchAfter(backoffMs(failures + 1, BATCH_RETRY), performance.now(), failures + 1);
      });
    };
    this.batchTimer = { timer: setTimeout(write, delayMs).unref(), sinceMs };
  }

  private setState({ state, fractionOfLimit }: { state: RecordState; fractionOfLimit: number }): void {
    for (const [key, problems] of this.batch) putProblems(state, key, problems);
    this.current = state;
    this.fractionOfLimit = fractionOfLimit;
  }

  private async flush(): Promise<void> {
    this.flushing = true;
    while (this.pendingEdits.length > 0) {
      // Reads go first and alone, so that they do not fail with a write.
      const reads = this.pendingEdits.filter(({ apply }) => !apply);
      const edits = reads.length > 0 ? reads : this.pendingEdits;
      this.pendingEdits = reads.length > 0 ? this.pendingEdits.filter(({ apply }) => apply) : [];
      try {
        if (reads.length === 0) await this.store(edits);
        else if (this.hasUnconfirmedWrite) await this.load();
        for (const edit of edits) edit.resolve();
      } catch (error) {
        for (const edit of edits) edit.reject(error);
      }
    }
    this.flushing = false;
  }

  private async store(edits: readonly RecordEdit[]): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      if (this.isStale) await this.load();
      const draft = structuredClone(this.current);
      const batch = [...this.batch];
      for (const edit of edits) edit.apply?.(draft);
      trimToLimits(draft);
      const isStored = this.secret !== undefined && !this.isOutdated(this.secret);
      if (isStored && batch.length === 0 && equal(draft as Json, this.current as Json)) return;
      const { data, fractionOfLimit } = packToFit(draft);
      if (fractionOfLimit > 1)
        throw new Error(
          `${this.description} would exceed the 1 MiB limit of a Secret; split the bundle, or replace fewer objects at once`,
        );
      try {
        await this.write(data);
        for (const [key, problems] of batch) if (this.batch.get(key) === problems) this.batch.delete(key);
        this.setState({ state: draft, fractionOfLimit });
        return;
      } catch (error) {
        this.isStale = true;
        this.hasUnconfirmedWrite = !(error instanceof ApiError && error.code < 500);
        const isRace = hasCode(error, 409) || (this.secret !== undefined && hasCode(error, 404));
        if (!isRace || attempt === MAX_ATTEMPTS) throw error;
      }
    }
  }

  private async write(packed: Buffer): Promise<void> {
    const metadata = this.secret?.metadata ?? { ...this.name, labels: { [MANAGED_BY_LABEL]: 'vcsync' } };
    const data = { [DATA_KEY]: packed.toString('base64') };
    const secret = { apiVersion: 'v1', kind: 'Secret', metadata, type: RECORD_TYPE, data };
    this.secret = await (this.secret ? this.cluster.update(SECRETS, secret) : this.cluster.create(SECRETS, secret));
    this.stateVersion = this.secret.metadata;
    this.writtenAtMs = [...this.writtenAtMs, performance.now()].slice(-BURST.writes);
  }

  private get description(): string {
    return `the Secret ${keyOf(this.name)} in ${this.cluster.label}`;
  }
}

/** Throws an `UnreadableRecordError`, in which `where` names the Secret. */
export function decodeRecord(secret: KubeObject, where: string): { state: RecordState; fractionOfLimit: number } {
  if (secret.type !== RECORD_TYPE)
    throw new UnreadableRecordError(`${where} is not a vcsync record; rename or delete it`);
  const damaged = `${where} is a damaged vcsync record; restore it, or delete it to start a new one`;
  let unpacked: ReturnType<typeof unpack>;
  try {
    unpacked = unpack(Buffer.from(textAt(secret, 'data', DATA_KEY) ?? '', 'base64'));
  } catch (cause) {
    throw new UnreadableRecordError(damaged, { cause });
  }
  if ((numberAt(unpacked.stored, 'version') ?? 0) > RECORD_VERSION)
    throw new UnreadableRecordError(`${where} is from a newer vcsync; upgrade this one`);
  const parsed = recordSchema.safeParse(unpacked.stored);
  if (!parsed.success) throw new UnreadableRecordError(damaged);
  return { state: parsed.data, fractionOfLimit: unpacked.fractionOfLimit };
}

function putProblems(state: RecordState, key: string, problems: Problem[]): void {
  setEntry(state.verdicts, key, problems.length > 0 ? problems : undefined);
}
