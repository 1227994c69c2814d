// The file with etcd's keys, which has one line of JSON for each.
import { parseJson, stringifyJson } from '../../json/text.js';
import type { EtcdEntry, Manifest, Part } from '../../release/snapshot/format.js';
import type { Repository } from '../../release/snapshot/repository/repository.js';

const FILE = 'etcd.jsonl';

export async function storeEtcdFile(
  repository: Repository,
  id: string,
  entries: AsyncIterable<EtcdEntry>,
): Promise<Part & { keys: number }> {
  let keys = 0;
  async function* lines(): AsyncIterable<string> {
    for await (const entry of entries) {
      keys++;
      yield `${stringifyJson(entry)}\n`;
    }
  }
  const part = await repository.storeFile(id, FILE, lines());
  return { ...part, keys };
}

/** `readline` would also end a line at U+2028, which JSON allows inside a string. */
async function* linesOf(chunks: AsyncIterable<Uint8Array>): AsyncIterable<string> {
  const decoder = new TextDecoder();
  let rest = '';
  for await (const chunk of chunks) {
    const lines = decoder.decode(chunk, { stream: true }).split('\n');
    lines[0] = rest + (lines[0] ?? '');
    rest = lines.pop() ?? '';
    yield* lines;
  }
}

/** Each call reads the file again, so that no caller holds all of it in memory. */
export async function* readEtcdFile(
  repository: Pick<Repository, 'readFile'>,
  { id, etcd }: Pick<Manifest, 'id' | 'etcd'>,
): AsyncIterable<EtcdEntry> {
  let keys = 0;
  for await (const line of linesOf(repository.readFile(etcd, FILE))) {
    keys++;
    yield parseJson(line) as unknown as EtcdEntry;
  }
  if (keys !== etcd.keys)
    throw new Error(
      `the snapshot ${id} is damaged: it has ${keys} of its ${etcd.keys} etcd keys; use another snapshot`,
    );
}
