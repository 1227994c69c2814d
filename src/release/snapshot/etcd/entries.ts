// Converts between etcd's values and a snapshot's entries. The API server decodes JSON from etcd for every kind, so an
// object that it stored as protobuf can be written back as JSON, and vcsync needs no protobuf schemas.
import { isUtf8 } from 'node:buffer';
import { stringifyJson, tryParseJson } from '../../../json/text.js';
import { textAt, withValueAt } from '../../../json/value.js';
import type { Cluster } from '../../../kube/client/cluster.js';
import { Discovery, UnknownResourceError } from '../../../kube/discovery/discovery.js';
import { limitNesting, tooDeepField } from '../../../kube/nesting.js';
import type { KubeObject } from '../../../kube/object.js';
import type { EtcdEntry } from '../format.js';
import { protobufTypeOf, type StoredType } from './envelope.js';
import { ExactList } from './exact-list.js';
import type { KeyRange, StoredValue } from './key-range.js';

/** A little less than the 1.5 MiB that etcd accepts by default. */
const MAX_VALUE_BYTES = 1_500_000;

function jsonObjectIn(value: Buffer): KubeObject | undefined {
  const parsed = isUtf8(value) ? tryParseJson(value.toString()) : undefined;
  const isComplete = textAt(parsed, 'apiVersion') && textAt(parsed, 'kind') && textAt(parsed, 'metadata', 'name');
  if (!isComplete) return undefined;
  const object = limitNesting(parsed as KubeObject);
  return tooDeepField(object) === undefined ? object : undefined;
}

/** Escapes can make a ConfigMap's text several times as long in JSON. */
const isTooLargeAsJson = (object: KubeObject): boolean =>
  object.kind === 'ConfigMap' &&
  object.apiVersion === 'v1' &&
  Buffer.byteLength(stringifyJson(object)) > MAX_VALUE_BYTES;

/** Gets the objects of protobuf values from the tenant's API. */
class ProtobufDecoder {
  readonly #discovery: Discovery;
  /** The lists of one kind, by apiVersion. After an upgrade, its objects can be stored in several versions. */
  readonly #lists = new Map<string, ExactList | undefined>();
  #kind = '';

  constructor(
    private readonly api: Cluster,
    private readonly revision: string,
  ) {
    this.#discovery = new Discovery(api);
  }

  /** Returns undefined if the API does not serve the type. */
  async objectAt(key: string, type: StoredType): Promise<KubeObject | undefined> {
    if (type.kind !== this.#kind) this.#lists.clear();
    this.#kind = type.kind;
    if (!this.#lists.has(type.apiVersion)) this.#lists.set(type.apiVersion, await this.#listOf(type));
    return this.#lists.get(type.apiVersion)?.objectAt(key);
  }

  async #listOf({ apiVersion, kind }: StoredType): Promise<ExactList | undefined> {
    try {
      return new ExactList(this.api, await this.#discovery.kind(apiVersion, kind), this.revision);
    } catch (error) {
      if (error instanceof UnknownResourceError) return undefined;
      throw error;
    }
  }
}

/** Yields one entry for each key that has no lease, in the order of the keys. `api` must be the range's API server. */
export async function* readEntries(range: KeyRange, api: Cluster, revision: string): AsyncGenerator<EtcdEntry> {
  const decoder = new ProtobufDecoder(api, revision);
  for await (const { key, value } of range.read(revision)) {
    const type = protobufTypeOf(value);
    const object = type ? await decoder.objectAt(key, type) : jsonObjectIn(value);
    if (!object || (type && isTooLargeAsJson(object))) yield { key, value: value.toString('base64') };
    else yield { key, object: withValueAt(object, ['metadata', 'resourceVersion'], undefined) };
  }
}

/** Yields what etcd must store for each entry. */
export async function* storedValuesOf(entries: AsyncIterable<EtcdEntry>): AsyncGenerator<StoredValue> {
  for await (const entry of entries) {
    const value = 'object' in entry ? Buffer.from(stringifyJson(entry.object)) : Buffer.from(entry.value, 'base64');
    yield { key: entry.key, value };
  }
}
