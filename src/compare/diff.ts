import { within, type FieldPath } from '../json/path.js';
import { entries, equal, isObject, own, type Json, type JsonObject } from '../json/value.js';
import { identityOf, keyedItems } from './items.js';
import { leafOf, recall, sameMemory, type Digest, type Memory } from './memory.js';
import type { Ownership } from './ownership.js';
import { ANY, childOf, type ListShape, type Shape } from './shape.js';
import { pathOf, valueAt, type Step } from './steps.js';
import { covers, describe, type FieldDifference } from './values.js';

export type Edit =
  | { readonly op: 'set'; readonly value: Json }
  | { readonly op: 'remove' }
  | { readonly op: 'reorder'; readonly list: ListShape; readonly order: readonly string[] };

/** One edit that would bring the live object closer to the wanted one, and why it is due. */
export interface Difference {
  readonly steps: readonly Step[];
  readonly edit: Edit;
  readonly cause: 'source' | 'drift';
  /** Who made the drift. Nobody is named for a field that was removed. */
  readonly writer?: string | undefined;
  readonly fields: readonly FieldDifference[];
}

export interface ComparePolicy {
  /**
   * A `copy` keeps what others append to its lists, and loses a dropped field whoever holds it now.
   * A `manifest` says all of each list, and leaves a dropped field to a manager that has taken it over.
   */
  readonly style: 'copy' | 'manifest';
  /** Where a field that another writer added is drift. */
  readonly whole: readonly FieldPath[];
  /** Never compared. */
  readonly ignored: readonly FieldPath[];
}

export interface DiffInput {
  /** Both normalized. */
  readonly wanted: JsonObject;
  readonly live: JsonObject;
  /** The wanted object as its author spelled it. A null there is met by absence as well as by `''`. */
  readonly spelled: JsonObject;
  readonly shape: Shape;
  readonly memory: Memory;
  /** The memory on the live object. Without one, every wanted field counts as changed. */
  readonly stored: Memory | undefined;
  readonly digest: Digest;
  readonly ownership: Ownership;
  /** The field that another manager writes to set this one, as `stringData` sets `data`. */
  readonly alias?: ((steps: readonly Step[]) => readonly Step[] | undefined) | undefined;
  readonly policy: ComparePolicy;
}

export interface Diff {
  readonly differences: readonly Difference[];
  /** The source changed in a way that the live object meets already, but that its memory must learn. */
  readonly memoryIsStale: boolean;
}

/** What the stored memory says of a value. Under a coarse digest it is only known whether anything changed. */
type Past = { readonly is: 'known'; readonly memory: Memory } | { readonly is: 'new' | 'same' | 'changed' };

interface Node {
  readonly steps: readonly Step[];
  readonly shape: Shape;
  readonly wanted: Json | undefined;
  readonly live: Json | undefined;
  readonly memory: Memory | undefined;
  readonly past: Past;
  /** The atomic value that this one lies in, which is where `managedFields` names its owner. */
  readonly ownedAt?: readonly Step[] | undefined;
  readonly isEntry?: boolean;
}

/** Lists that admission and controllers add to by design, also in a manifest. */
const APPENDED_TO = new Set<Step | undefined>(['tolerations', 'taints']);

/** Compares by meaning, and tells a change at the source from drift and from what admission did to our own write. */
export function diff(input: DiffInput): Diff {
  const { shape, wanted, live, memory, stored } = input;
  const walk = new Walk(input);
  walk.visit({
    steps: [],
    shape,
    wanted,
    live,
    memory,
    past: stored === undefined ? { is: 'changed' } : { is: 'known', memory: stored },
  });
  return { differences: walk.differences, memoryIsStale: walk.memoryIsStale || stored === undefined };
}

class Walk {
  readonly differences: Difference[] = [];
  memoryIsStale = false;

  constructor(private readonly input: DiffInput) {}

  visit(node: Node): void {
    const { wanted, live } = node;
    if (this.isIn(this.input.policy.ignored, node)) return;
    if (wanted === undefined) {
      this.visitUnwanted(node);
    } else if (isObject(wanted) && (isObject(live) || (live === undefined && isTransparent(node.shape)))) {
      this.visitChildren(node);
    } else if (!this.visitItems(node)) {
      this.visitValue(node, wanted);
    }
  }

  private visitChildren(node: Node): void {
    const past = this.refine(node);
    const remembered = past.is === 'known' ? Object.keys(past.memory) : [];
    const keys = new Set([...entries(node.wanted), ...entries(node.live)].map(([key]) => key).concat(remembered));
    for (const key of keys) {
      this.visit({
        steps: [...node.steps, key],
        shape: childOf(node.shape, key) ?? ANY,
        wanted: own(node.wanted, key),
        live: own(node.live, key),
        memory: recall(node.memory, key),
        past: pastOf(past, key),
        ownedAt: node.ownedAt ?? (node.shape.atomic ? node.steps : undefined),
        isEntry: node.shape.type !== 'struct',
      });
    }
  }

  /** Compares a keyed list item by item. False where either side is not one. */
  private visitItems(node: Node): boolean {
    const list = node.shape;
    const wanted = keyedItems(node.wanted ?? [], list);
    const live = keyedItems(node.live ?? [], list);
    if (!wanted || !live || list.type !== 'list' || (!node.live && !list.omitsEmpty)) return false;
    // The list was one value when we last wrote it, because it repeated a key.
    if (node.past.is === 'known' && typeof node.past.memory === 'string' && !node.past.memory.startsWith('~'))
      return false;
    const past = this.refine(node);
    const order = [...wanted.keys()];
    const remembered = past.is === 'known' ? Object.keys(past.memory) : [];
    if (remembered.some((key) => !wanted.has(key) && !live.has(key))) this.memoryIsStale = true;
    for (const [key, item] of new Map([...wanted, ...live])) {
      const steps = [...node.steps, { list, key, identity: identityOf(item, list), order }];
      const { ownedAt } = node;
      this.visit({
        steps,
        shape: list.items,
        wanted: wanted.get(key),
        live: live.get(key),
        memory: recall(node.memory, key),
        past: pastOf(past, key),
        ownedAt,
        isEntry: true,
      });
    }
    const isNewOrder =
      past.is === 'known'
        ? !sameOrder(order, remembered) || order.some((key) => !remembered.includes(key))
        : past.is !== 'same';
    if (list.identity !== 'value' && isNewOrder && !sameOrder(order, [...live.keys()])) {
      const names = (keys: Iterable<string>): string[] => [...keys].map((key) => key.slice(1));
      const fields = [{ path: pathOf(node.steps), before: names(live.keys()), after: names(order) }];
      this.differences.push({ steps: node.steps, edit: { op: 'reorder', list, order }, cause: 'source', fields });
    }
    return true;
  }

  /** A value that is written whole: a scalar, a list without keys, or a struct that the live object lacks. */
  private visitValue(node: Node, wanted: Json): void {
    const { past, live } = node;
    const changed =
      past.is === 'known' ? !sameMemory(past.memory, node.memory ?? '', this.input.digest) : past.is !== 'same';
    const value = changed ? this.withAppended(node, wanted) : wanted;
    // Where a value that we wrote has changed, what the live one holds beyond it may be a dropped field, not a default.
    const exactly = changed && (past.is === 'known' || (past.is === 'changed' && this.isOurs(node)));
    if (equal(value, live) || this.isBlank(node) || (!exactly && this.isCovered(node, wanted))) {
      // A default that is now spelled out needs no memory: were it dropped again, it would stay as it is.
      if (changed && (past.is !== 'new' || this.writerOf(node) !== undefined)) this.memoryIsStale = true;
    } else if (changed) {
      this.add(node, { op: 'set', value }, 'source');
    } else if (!this.isOurs(node)) {
      this.add(node, { op: 'set', value }, 'drift');
    }
  }

  private visitUnwanted(node: Node): void {
    const { past, live, shape } = node;
    if (past.is === 'known') this.memoryIsStale = true;
    if (live === undefined) return;
    const isContainer =
      isObject(live) && (isTransparent(shape) || (past.is === 'known' && this.isShared(node, past.memory)));
    if (isContainer) {
      this.visitChildren(node);
    } else if (!this.visitItems(node)) {
      if (this.isDropped(node, live)) this.add(node, { op: 'remove' }, 'source');
      else if (past.is !== 'known' && this.isIntruder(node)) this.add(node, { op: 'remove' }, 'drift');
    }
  }

  private isDropped(node: Node, live: Json): boolean {
    const { past } = node;
    if (past.is !== 'known')
      return past.is === 'changed' && this.isOurs(node) && (node.isEntry === true || this.input.stored !== undefined);
    if (this.input.policy.style === 'copy' || typeof past.memory !== 'string' || this.isOurs(node)) return true;
    return this.writerOf(node) === undefined || past.memory === leafOf(live, this.input.digest) || Array.isArray(live);
  }

  /** Whether a dropped struct holds fields of a manager that wrote none of ours in it. Others added only defaults. */
  private isShared(node: Node, memory: Memory): boolean {
    if (typeof memory === 'string' || node.ownedAt || typeof node.steps.at(-1) !== 'string') return false;
    const { ownership } = this.input;
    const coauthors = new Set(Object.keys(memory).flatMap((key) => ownership.others([...node.steps, key])));
    return ownership.others(node.steps).some((manager) => !coauthors.has(manager));
  }

  /** Whether a field that was never wanted is drift: another writer added it to something that is all ours. */
  private isIntruder(node: Node): boolean {
    if (this.isIn(this.input.policy.whole, node))
      return this.writerOf(node) !== undefined || !this.input.ownership.tracksUs;
    if (!node.ownedAt || !(node.isEntry === true || node.shape.type === 'list')) return false;
    return valueAt(this.input.wanted, node.ownedAt) !== undefined && this.writerOf(node) !== undefined;
  }

  private keepsAppended({ steps }: Node): boolean {
    return this.input.policy.style === 'copy' || APPENDED_TO.has(steps.at(-1));
  }

  private isCovered(node: Node, wanted: Json): boolean {
    const { live, shape, past, steps } = node;
    // With no memory of what we wrote, a longer list is another list, unless it is one that is always added to.
    const mayBeLonger = past.is === 'changed' ? APPENDED_TO.has(steps.at(-1)) : this.keepsAppended(node);
    return covers(
      mayBeLonger && Array.isArray(live) && Array.isArray(wanted) ? live.slice(0, wanted.length) : live,
      wanted,
      shape,
    );
  }

  /** The wanted list, followed by the items that others appended to the one that we wrote. */
  private withAppended(node: Node, wanted: Json): Json {
    const { live, past } = node;
    if (!Array.isArray(wanted) || !Array.isArray(live) || !this.keepsAppended(node)) return wanted;
    if (past.is !== 'known' || typeof past.memory !== 'string') return wanted;
    const length = Number(past.memory.split(':')[1]);
    if (leafOf(live.slice(0, length), this.input.digest) !== past.memory) return wanted;
    return [...wanted, ...live.slice(length).filter((item) => !wanted.some((ours) => equal(ours, item)))];
  }

  private isBlank({ steps, live, wanted }: Node): boolean {
    return live === undefined && wanted === '' && valueAt(this.input.spelled, steps) === null;
  }

  /** Resolves a coarse digest into what it says of everything beneath it. */
  private refine({ past, memory }: Node): Past {
    if (past.is !== 'known' || typeof past.memory !== 'string') return past;
    const same = memory !== undefined && sameMemory(past.memory, memory, this.input.digest);
    if (!same) this.memoryIsStale = true;
    return { is: same ? 'same' : 'changed' };
  }

  private isIn(paths: readonly FieldPath[], { steps }: Node): boolean {
    return paths.length > 0 && paths.some((outer) => within(pathOf(steps), outer));
  }

  private aliasWriter({ steps }: Node): string | undefined {
    const alias = this.input.alias?.(steps);
    return alias && this.input.ownership.others(alias)[0];
  }

  private writerOf(node: Node): string | undefined {
    return this.input.ownership.others(node.ownedAt ?? node.steps)[0] ?? this.aliasWriter(node);
  }

  private isOurs(node: Node): boolean {
    return this.input.ownership.isOurs(node.ownedAt ?? node.steps) && this.aliasWriter(node) === undefined;
  }

  private add(node: Node, edit: Edit, cause: Difference['cause']): void {
    const fields = describe(edit.op === 'set' ? edit.value : undefined, node.live, node.shape, pathOf(node.steps));
    this.differences.push({
      steps: node.steps,
      edit,
      cause,
      writer: cause === 'drift' ? this.writerOf(node) : undefined,
      fields,
    });
  }
}

/** Whether an object is nothing but its entries, so that its absence is the same as having none. */
function isTransparent(shape: Shape): boolean {
  return shape.omitsEmpty === true && shape.type !== 'list' && shape.type !== 'scalar';
}

function pastOf(past: Past, key: string): Past {
  if (past.is !== 'known') return past;
  const memory = recall(past.memory, key);
  return memory === undefined ? { is: 'new' } : { is: 'known', memory };
}

/** Whether the keys that both have come in the same order. */
function sameOrder(a: readonly string[], b: readonly string[]): boolean {
  const [inA, inB] = [new Set(a), new Set(b)];
  return equal(
    a.filter((key) => inB.has(key)),
    b.filter((key) => inA.has(key)),
  );
}
