// Reads and writes all keys below one prefix, with bounded memory.
import { at, listAt, textAt, type Json, type JsonObject } from '../../../json/value.js';
import { pause } from '../../../kube/abort.js';
import { EtcdAnswerTooLarge, EtcdRefusal, type EtcdClient } from '../../etcd/client.js';

const MIB = 2 ** 20;
const CALL_TIMEOUT_MS = 120_000;
const MAX_ATTEMPTS = 4;
const RETRY_MS = 500;
const FIRST_PAGE_KEYS = 50;
const MAX_PAGE_KEYS = 250;
const PAGE_BYTES = MIB;
const MAX_PAGE_BYTES = 16 * MIB;
const SHRINK_BY = 8;
/** By default, etcd accepts 128 operations and 1.5 MiB in one transaction. */
const MAX_TRANSACTION_KEYS = 128;
const MAX_TRANSACTION_BYTES = MIB;

export interface StoredValue {
  /** It lacks the range's prefix. */
  readonly key: string;
  readonly value: Buffer;
}

const base64 = (text: string): string => Buffer.from(text).toString('base64');
const bytesAt = (pair: Json | undefined, field: string): Buffer => Buffer.from(textAt(pair, field) ?? '', 'base64');

/** The gateway of etcd 3.4 also refuses an answer of more than 4 MiB. */
const isTooLarge = (error: unknown): boolean =>
  error instanceof EtcdAnswerTooLarge ||
  (error instanceof EtcdRefusal && /too large|larger than max/.test(error.message));

export function compactedError(revision: string, cause: unknown): Error {
  return new Error(
    `etcd dropped the revision ${revision} while it was being read, since the API server compacts etcd's history; ` +
      `try again, and if this repeats, raise --etcd-compaction-interval in controlPlane.apiServer.extraArgs`,
    { cause },
  );
}

/** The keys that start with `prefix` and a slash. */
export class KeyRange {
  constructor(
    private readonly client: EtcdClient,
    readonly prefix: string,
  ) {}

  /** Returns the range `PREFIX:SUFFIX`. No tenant can have it, since no release name or prefix contains a colon. */
  sibling(suffix: string): KeyRange {
    return new KeyRange(this.client, `${this.prefix}:${suffix}`);
  }

  /** Returns a revision that includes every write that etcd has acknowledged. */
  async currentRevision(): Promise<string> {
    const answer = await this.call('kv/range', { key: this.encode('') });
    const revision = textAt(answer, 'header', 'revision');
    if (revision === undefined) throw new Error(`${this.client.name} does not answer as etcd does; check its address`);
    return revision;
  }

  async count(): Promise<number> {
    return Number(at(await this.call('kv/range', { ...this.bounds(), count_only: true }), 'count') ?? 0);
  }

  async get(key: string): Promise<string | undefined> {
    const [pair] = listAt(await this.call('kv/range', { key: this.encode(key) }), 'kvs');
    return pair === undefined ? undefined : bytesAt(pair, 'value').toString();
  }

  async put(key: string, value: string): Promise<void> {
    await this.call('kv/put', { key: this.encode(key), value: base64(value) });
  }

  async erase(): Promise<void> {
    await this.call('kv/deleterange', this.bounds());
  }

  /** Yields the keys in order. It leaves out those with a lease, which would never expire if they were written again. */
  async *read(revision: string): AsyncGenerator<StoredValue> {
    const prefixBytes = Buffer.byteLength(this.prefix) + 1;
    let { key: start } = this.bounds();
    for (let limit = FIRST_PAGE_KEYS, hasMore = true; hasMore;) {
      const page = await this.readPage(start, limit, revision);
      if (page === undefined) {
        limit = Math.ceil(limit / SHRINK_BY);
        continue;
      }
      const pairs = listAt(page, 'kvs');
      let bytes = 1;
      for (const pair of pairs) {
        const value = bytesAt(pair, 'value');
        bytes += value.length;
        if ((at(pair, 'lease') ?? '0') === '0')
          yield { key: bytesAt(pair, 'key').toString('utf8', prefixBytes), value };
      }
      hasMore = at(page, 'more') === true && pairs.length > 0;
      start = Buffer.concat([bytesAt(pairs.at(-1), 'key'), Buffer.of(0)]).toString('base64');
      limit = Math.min(MAX_PAGE_KEYS, Math.ceil((PAGE_BYTES * pairs.length) / bytes));
    }
  }

  /** Makes these the range's only keys, and returns their number. It is not atomic, but it can be repeated. */
  async replaceWith(values: AsyncIterable<StoredValue>): Promise<number> {
    await this.erase();
    let batch: StoredValue[] = [];
    let [count, batchBytes] = [0, 0];
    for await (const stored of values) {
      const bytes = stored.value.length + Buffer.byteLength(this.prefix + stored.key);
      if (batch.length === MAX_TRANSACTION_KEYS || batchBytes + bytes > MAX_TRANSACTION_BYTES) {
        await this.putAll(batch);
        [batch, batchBytes] = [[], 0];
      }
      batch.push(stored);
      batchBytes += bytes;
      count++;
    }
    await this.putAll(batch);
    await this.requireCount(count);
    return count;
  }

  async requireCount(expected: number): Promise<void> {
    const found = await this.count();
    if (found === expected) return;
    throw new Error(
      `etcd in ${this.client.name} has ${found} keys below ${this.prefix}/, although ${expected} were written; ` +
        `check that the control plane is stopped, and run the restore again`,
    );
  }

  private encode(key: string): string {
    return base64(`${this.prefix}/${key}`);
  }

  /** The range ends at '0', which is the character after '/'. */
  private bounds(): { key: string; range_end: string } {
    return { key: this.encode(''), range_end: base64(`${this.prefix}0`) };
  }

  /** Returns undefined if the page is too large. */
  private async readPage(key: string, limit: number, revision: string): Promise<Json | undefined> {
    try {
      const request = { ...this.bounds(), key, limit, revision };
      return await this.call('kv/range', request, limit > 1 ? MAX_PAGE_BYTES : Infinity);
    } catch (error) {
      if (limit > 1 && isTooLarge(error)) return undefined;
      const isCompacted = error instanceof EtcdRefusal && error.message.includes('has been compacted');
      throw isCompacted ? compactedError(revision, error) : error;
    }
  }

  private async putAll(batch: readonly StoredValue[]): Promise<void> {
    const [first] = batch;
    if (!first) return;
    const success = batch.map(({ key, value }) => ({
      request_put: { key: this.encode(key), value: value.toString('base64') },
    }));
    await this.call('kv/txn', { success }).catch((cause: unknown) => {
      if (!isTooLarge(cause)) throw cause;
      throw new Error(`the key ${first.key} is too large for etcd; raise etcd's --max-request-bytes`, { cause });
    });
  }

  /** Every call of this class can be repeated, so one that meets an election or a broken connection is sent again. */
  private async call(method: string, body: JsonObject, maxBytes = Infinity): Promise<Json> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.client.call(method, body, CALL_TIMEOUT_MS, maxBytes);
      } catch (error) {
        const isFinal =
          error instanceof EtcdAnswerTooLarge ||
          (error instanceof EtcdRefusal && !/leader|timed out|too many requests/.test(error.message));
        if (isFinal || attempt === MAX_ATTEMPTS) throw error;
      }
      await pause(RETRY_MS * attempt, this.client.signal);
    }
  }
}
