import * as z from 'zod';
import { at, entries, listAt, own, textAt, type Json } from '../json/value.js';
import { formatKeyPath, type KeyPath } from '../json/key-path.js';
import { closestMatch } from './closest-match.js';

export interface KeyHint {
  text: string;
  /** The key that the user probably meant. It is not also reported as missing. */
  intended?: KeyPath;
}

/** The keys that a schema accepts. They are read from its JSON Schema, to avoid depending on zod's internals. */
export class KnownKeys {
  private readonly root: Json;

  constructor(schema: z.ZodType) {
    this.root = z.toJSONSchema(schema, { io: 'input' }) as Json;
  }

  /** Returns the allowed values of a key that is an enum or a constant. */
  valuesAt(path: KeyPath): string[] {
    const node = this.nodeAt(path);
    return [...listAt(node, 'enum'), own(node, 'const')].filter((value) => typeof value === 'string');
  }

  /** Suggests what the user meant by an unknown key in the map at `path`. */
  hint(path: KeyPath, key: string): KeyHint {
    const keys = this.keysAt(path);
    const close = closestMatch(key, keys);
    const spellingHint =
      close === undefined ? undefined : { text: `did you mean "${close}"?`, intended: [...path, close] };
    if (spellingHint && close?.toLowerCase() === key.toLowerCase()) return spellingHint;
    return this.misplaced(path, key) ?? spellingHint ?? { text: `the keys here are ${keys.join(', ')}` };
  }

  /** Suggests the right parent for a key that is valid in an ancestor map, or one level down. */
  private misplaced(path: KeyPath, key: string): KeyHint | undefined {
    const above = path.map((_, index) => path.slice(0, path.length - 1 - index));
    const below = this.keysAt(path).map((child) => this.firstMapUnder([...path, child]));
    const parents = [...below, ...above].filter((parent) => this.keysAt(parent).includes(key));
    const [parent] = parents;
    if (!parent) return undefined;
    const locations = (
      parent.length > path.length ? parents.filter(({ length }) => length > path.length) : [parent]
    ).map((location) => (location.length === 0 ? 'at the top level' : `under ${formatKeyPath(location)}`));
    return { text: `it belongs ${locations.join(' or ')}; check its indentation`, intended: [...parent, key] };
  }

  /** Extends the path to the first item of a list, or to a value of a map with user-chosen keys. */
  private firstMapUnder(path: KeyPath): KeyPath {
    const node = this.nodeAt(path);
    if (textAt(node, 'type') === 'array') return [...path, 0];
    return own(node, 'propertyNames') === undefined ? path : [...path, 'NAME'];
  }

  private keysAt(path: KeyPath): string[] {
    return entries(own(this.nodeAt(path), 'properties')).map(([key]) => key);
  }

  private nodeAt(path: KeyPath): Json | undefined {
    return path.reduce<Json | undefined>((node, step) => {
      const child =
        typeof step === 'number'
          ? own(node, 'items')
          : (at(node, 'properties', step) ?? own(node, 'additionalProperties'));
      return listAt(child, 'anyOf').find((choice) => textAt(choice, 'type') === 'object') ?? child;
    }, this.root);
  }
}
