// `git ls-remote` downloads every ref of the server, and applies its patterns afterwards. Only `git fetch` sends the
// `ref-prefix` arguments of protocol version 2: https://git-scm.com/docs/protocol-v2#_ls_refs. So refs are listed by a
// fetch that excludes every ref, and the server's answer is read from git's trace of the packets.
import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';

/** Object IDs by the full name of a ref. `NAME^{}` is the commit that an annotated tag points to. */
export type RefListing = Map<string, string>;

const RECEIVED_REF = /^packet: +\S+< ([\da-f]{40}|[\da-f]{64}) (\S+?)(?:\\0.*|( .*))?$/;
/** A byte above 127 is traced in octal. It has 32 bits on a platform whose `char` is signed. */
const ESCAPED_BYTE = /\\(37777777[67][0-7]{2}|[23][0-7]{2})/g;

/** The refspecs that ask for these refs, and fetch none. With the `*`, a ref that does not exist is no error. */
export function listingRefspecs(names: readonly string[]): string[] {
  return [...names.map((name, index) => `${name}*:refs/vcsync/${index}/ref*`), '^*'];
}

function unescapeName(traced: string): string {
  const bytes = traced.replace(ESCAPED_BYTE, (_, octal: string) => String.fromCharCode(parseInt(octal, 8) & 0xff));
  return Buffer.from(bytes, 'latin1').toString();
}

/** Finds these refs in a `GIT_TRACE_PACKET` file. Returns undefined if the file shows no listing of refs. */
export async function refsInTrace(file: string, names: readonly string[]): Promise<RefListing | undefined> {
  const refs: RefListing = new Map();
  let hasListing = false;
  for await (const line of createInterface({ input: createReadStream(file) })) {
    const [, id, traced = '', attributes = ''] = RECEIVED_REF.exec(line) ?? [];
    hasListing ||= id !== undefined || line.endsWith('> command=ls-refs');
    const name = unescapeName(traced);
    if (id === undefined || !names.includes(name.replace(/\^\{\}$/, ''))) continue;
    refs.set(name, id);
    const peeled = / peeled:([\da-f]+)/.exec(attributes)?.[1];
    if (peeled !== undefined) refs.set(`${name}^{}`, peeled);
  }
  return hasListing ? refs : undefined;
}

export function refsInLsRemote(output: string): RefListing {
  return new Map(output.split('\n').map((line) => [line.split('\t')[1] ?? '', line.split('\t')[0] ?? '']));
}
