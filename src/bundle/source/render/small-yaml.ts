import { parseYaml } from '../../../yaml/documents.js';
import type { Json } from '../../../json/value.js';
import type { SourceFile } from '../../manifest/files.js';
import { SourceError } from '../errors.js';
import type { SourceTree, TreeEntry } from '../tree.js';

const MAX_MIB = 4;
const MAX_SEPARATORS = 100_000;

/** A file that vcsync would need too much memory and time to parse. */
export class YamlTooLargeError extends SourceError {
  constructor(name: string) {
    super(
      `${name} is larger than ${MAX_MIB} MiB, or has more than ${MAX_SEPARATORS.toLocaleString('en')} lines, keys and list items in total; split it`,
    );
  }
}

export function parseSmallYaml({ name, bytes }: SourceFile): Json[] {
  // The parser's memory grows with the number of values, and each value needs one of these separators.
  const separator = /[\n\r,[{]|[-?:] /g;
  const text = Buffer.from(bytes).toString('latin1');
  for (let count = 0; separator.test(text); count++) if (count === MAX_SEPARATORS) throw new YamlTooLargeError(name);
  return parseYaml(bytes, name).map(({ value }) => value);
}

/** The documents of a file that configures a renderer, such as a kustomization. */
export async function readSmallYaml(tree: SourceTree, file: TreeEntry): Promise<Json[]> {
  if (file.sizeBytes > MAX_MIB * 2 ** 20) throw new YamlTooLargeError(file.name);
  return (await tree.read([file])).flatMap(parseSmallYaml);
}
