// `git ls-remote` downloads every ref of the server, or every branch with `--heads`, and applies its patterns afterwards.
// Only `git fetch` sends a ref's name as a `ref-prefix`: https://git-scm.com/docs/protocol-v2#_ls_refs. So a poll is a
// fetch that asks for the ref and then excludes it, so that no object is downloaded. Such a fetch prints nothing, and
// the server's answer is read from git's packet trace. That trace has no HTTP header, and so no credential.
import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';

/** Object IDs by the full name of a ref. `NAME^{}` is the commit that an annotated tag points to. */
export type RefListing = Map<string, string>;

/** `ID NAME`, followed by `\0` and capabilities in protocol version 0, or by attributes in version 2. */
const RECEIVED_REF = /^packet: +\S+< ([\da-f]{40}|[\da-f]{64}) (\S+?)(?:\\0.*|( .*))?$/;
/** The packet that ends a listing. */
const RECEIVED_FLUSH = '< 0000';
/** git traces a byte above 127 in octal: `\303`, or `\37777777703` on a platform whose `char` is signed. */
const ESCAPED_BYTE = /\\(37777777[67][0-7]{2}|[23][0-7]{2})/g;

/** Each `NAME*` asks for a ref, and is no error if the ref is missing. `^*` then excludes all refs from the download. */
export function listingRefspecs(names: readonly string[]): string[] {
  return [...names.map((name, index) => `${name}*:refs/vcsync/${index}/ref*`), '^*'];
}

function unescapeName(traced: string): string {
  const bytes = traced.replace(ESCAPED_BYTE, (_, octal: string) => String.fromCharCode(parseInt(octal, 8) & 0xff));
  return Buffer.from(bytes, 'latin1').toString();
}

/**
 * Finds these refs in a `GIT_TRACE_PACKET` file. Returns undefined if the file has no complete listing of refs. git
 * succeeds even if it cannot write the whole trace, and a line that is cut short could name another ref.
 */
export async function refsInTrace(file: string, names: readonly string[]): Promise<RefListing | undefined> {
  const refs: RefListing = new Map();
  let listing: 'absent' | 'started' | 'complete' = 'absent';
  for await (const line of createInterface({ input: createReadStream(file) })) {
    const [, id, traced = '', attributes = ''] = RECEIVED_REF.exec(line) ?? [];
    if (id !== undefined || line.endsWith('> command=ls-refs')) listing = 'started';
    else if (listing === 'started' && line.endsWith(RECEIVED_FLUSH)) listing = 'complete';
    const name = unescapeName(traced);
    if (id === undefined || !names.includes(name.replace(/\^\{\}$/, ''))) continue;
    refs.set(name, id);
    const peeled = / peeled:([\da-f]+)/.exec(attributes)?.[1];
    if (peeled !== undefined) refs.set(`${name}^{}`, peeled);
  }
  return listing === 'complete' ? refs : undefined;
}

export function refsInLsRemote(output: string): RefListing {
  return new Map(output.split('\n').map((line) => [line.split('\t')[1] ?? '', line.split('\t')[0] ?? '']));
}
