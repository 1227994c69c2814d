import { gunzipSync, gzipSync } from 'node:zlib';
import { equal, numberAt, textAt, type Json } from '../json/value.js';
import type { Cluster } from '../kube/cluster.js';
import { ApiError, hasCode } from '../kube/errors.js';
import { isLater } from '../kube/object-cache.js';
import { keyOf, type KubeObject, type Resource } from '../kube/object.js';
import { dropOldest, emptyRecord, RECORD_VERSION, recordSchema, type RecordState } from './record.js';

export const SECRETS: Resource = { group: '', version: 'v1', kind: 'Secret', plural: 'secrets', namespaced: true };
export const RECORD_TYPE = 'vcsync.io/record';

const DATA_KEY = 'record.json.gz';
const MAX_UNPACKED_BYTES = 32 * 2 ** 20;
const MAX_ATTEMPTS = 5;

interface Edit {
  readonly apply: (draft: RecordState) => void;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

/**
 * One record, in a Secret, since it holds the digest key. It is written only when it changes, and edits that come
 * during a write share the next one.
 */
export class RecordStore {
  private current = emptyRecord();
  private secret: KubeObject | undefined;
  private waiting: Edit[] = [];
  private flushing = false;
  private isStale = false;
  /** A write has had no clear answer, so what is stored may be ahead of `state`. */
  private isInDoubt = false;

  constructor(
    private readonly cluster: Cluster,
    readonly name: { readonly namespace: string; readonly name: string },
  ) {}

  /** What is stored, or an empty record where nothing is. */
  get state(): RecordState {
    return this.current;
  }

  get exists(): boolean {
    return this.secret !== undefined;
  }

  /** Whether a watch tells of a version that is not in hand. Undefined stands for a deletion. */
  isNewer(resourceVersion: string | undefined): boolean {
    return resourceVersion === undefined || isLater(resourceVersion, this.secret?.metadata.resourceVersion ?? '0');
  }

  /** Takes in what another process has stored, in turn with our own writes. A deleted record is stored again. */
  async refresh(): Promise<void> {
    this.isStale = true;
    await this.update(() => undefined);
  }

  /** Call before acting on `state`. It reads the record again if one of our writes may have landed unheard. */
  async settle(): Promise<void> {
    if (this.isInDoubt) await this.refresh();
  }

  /** Where the Secret is gone, the state in hand stays, and the next update stores it again. */
  async load(): Promise<void> {
    // Cleared first, so that a `refresh` during the read is not taken for answered by it.
    this.isStale = false;
    try {
      const secret = await this.cluster.get(SECRETS, this.name);
      if (secret) this.current = this.decode(secret);
      this.secret = secret;
      this.isInDoubt = false;
    } catch (error) {
      this.isStale = true;
      throw error;
    }
  }

  /** Resolves once the edit is stored. It may be applied more than once, each time to the newest state. */
  async update(apply: Edit['apply']): Promise<void> {
    const stored = new Promise<void>((resolve, reject) => this.waiting.push({ apply, resolve, reject }));
    if (!this.flushing) void this.flush();
    return stored;
  }

  private async flush(): Promise<void> {
    this.flushing = true;
    while (this.waiting.length > 0) {
      const edits = this.waiting;
      this.waiting = [];
      try {
        await this.store(edits);
        for (const edit of edits) edit.resolve();
      } catch (error) {
        for (const edit of edits) edit.reject(error);
      }
    }
    this.flushing = false;
  }

  private async store(edits: readonly Edit[]): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      if (this.isStale) await this.load();
      const draft = structuredClone(this.current);
      for (const edit of edits) edit.apply(draft);
      dropOldest(draft);
      if (this.secret && equal(draft as Json, this.current as Json)) return;
      const metadata = this.secret?.metadata ?? { ...this.name, labels: { 'app.kubernetes.io/managed-by': 'vcsync' } };
      const data = { [DATA_KEY]: gzipSync(JSON.stringify(draft)).toString('base64') };
      const secret = { apiVersion: 'v1', kind: 'Secret', metadata, type: RECORD_TYPE, data };
      try {
        this.secret = await (this.secret ? this.cluster.update(SECRETS, secret) : this.cluster.create(SECRETS, secret));
        this.current = draft;
        return;
      } catch (error) {
        this.isStale = true;
        this.isInDoubt = !(error instanceof ApiError && error.code < 500);
        const isRace = hasCode(error, 409) || (this.secret !== undefined && hasCode(error, 404));
        if (!isRace || attempt === MAX_ATTEMPTS) throw error;
      }
    }
  }

  private decode(secret: KubeObject): RecordState {
    const where = `the Secret ${keyOf(this.name)} in ${this.cluster.label}`;
    if (secret.type !== RECORD_TYPE) throw new Error(`${where} is not a vcsync record; rename or delete it`);
    let stored: Json = null;
    try {
      const packed = Buffer.from(textAt(secret, 'data', DATA_KEY) ?? '', 'base64');
      stored = JSON.parse(gunzipSync(packed, { maxOutputLength: MAX_UNPACKED_BYTES }).toString()) as Json;
    } catch {
      // Reported below, as any other damage is.
    }
    if ((numberAt(stored, 'version') ?? 0) > RECORD_VERSION)
      throw new Error(`${where} is from a newer vcsync; upgrade this one`);
    const parsed = recordSchema.safeParse(stored);
    if (!parsed.success)
      throw new Error(`${where} is a damaged vcsync record; restore it, or delete it to start a new one`);
    return parsed.data;
  }
}
