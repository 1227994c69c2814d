import { listAt, own, textAt, type Json } from '../../../json/value.js';
import { InputError } from '../../../yaml/input-error.js';
import { parseSmallYaml } from '../render/small-yaml.js';

function parsed(text: string): Json | undefined {
  return parseSmallYaml({ name: 'index.yaml', bytes: Buffer.from(text) })[0];
}

/**
 * Cuts the list items of one chart out of an index in YAML's block style, which is how repositories write it. A public
 * index has tens of megabytes, and parsing all of it would take too much time and memory.
 */
function itemTextsOf(index: string, name: string): string[] {
  const entries = /^entries: *\r?\n(?= )/m.exec(index);
  if (!entries) return [];
  const body = index.slice(entries.index + entries[0].length);
  const indent = /^ +/.exec(body)?.[0] ?? '';
  const key = new RegExp(`^${indent}(["']?)${name.replaceAll('.', '\\.')}\\1: *\\r?\\n`, 'm').exec(body);
  if (!key) return [];
  const rest = body.slice(key.index + key[0].length);
  const end = rest.search(new RegExp(`^ {0,${indent.length}}(?!-\\s)[^\\s#]`, 'm'));
  const itemIndent = /^ */.exec(rest)?.[0] ?? '';
  return rest.slice(0, end === -1 ? undefined : end).split(new RegExp(`^(?=${itemIndent}-\\s)`, 'm'));
}

function findEntry(index: string, name: string, version: string): Json | undefined {
  const isWanted = (entry: Json): boolean => {
    const listed = own(entry, 'version');
    return listed === version || (typeof listed === 'number' && String(listed) === version);
  };
  const inWhole = (whole: Json | undefined): Json | undefined => listAt(whole, 'entries', name).find(isWanted);
  try {
    if (/^\s*\{\s*"/.test(index)) return inWhole(JSON.parse(index) as Json);
    for (const text of itemTextsOf(index, name).filter((item) => item.includes(version))) {
      const entry = listAt(parsed(text)).find(isWanted);
      if (entry !== undefined) return entry;
    }
  } catch (error) {
    // An item cannot be parsed alone if it refers to an anchor in another one.
    if (!(error instanceof InputError || error instanceof SyntaxError)) throw error;
  }
  return inWhole(parsed(index));
}

/** Returns the digest that a repository's index gives for one version of a chart. The field is optional. */
export function digestInIndex(index: string, name: string, version: string): string | undefined {
  const digest = textAt(findEntry(index.replace(/^\uFEFF/, ''), name, version), 'digest');
  return /^(?:sha256:)?([\da-f]{64})$/.exec(digest?.toLowerCase() ?? '')?.[1];
}
