import type { KeyPath } from '../json/key-path.js';
import { isObject, own, put, type Json, type JsonObject } from '../json/value.js';

/** The text offset of a value's key or list item, and the offsets of its children if it has any. */
export type ValueOffsets = number | OffsetsWithChildren;

interface OffsetsWithChildren {
  readonly offset: number;
  /** The offsets of a list's items or of a map's values. */
  readonly children: readonly ValueOffsets[] | ReadonlyMap<string, ValueOffsets> | undefined;
}

/** Marks a key that has no colon and no value, like `b` in `{a: 1, b}`. */
export const NO_COLON: readonly ValueOffsets[] = [];

/** The line numbers of a value and its children, as JSON: `line`, or `[line, {key or index: lines}]`. */
export type LineTree = Json;

export function offsetOf(offsets: ValueOffsets): number {
  return typeof offsets === 'number' ? offsets : offsets.offset;
}

export function movedTo(offsets: ValueOffsets, offset: number): ValueOffsets {
  return typeof offsets === 'number' ? offset : { offset, children: offsets.children };
}

export function offsetsOfChild(offsets: ValueOffsets, step: string | number): ValueOffsets | undefined {
  if (typeof offsets === 'number' || !offsets.children) return undefined;
  return 'get' in offsets.children ? offsets.children.get(String(step)) : offsets.children[Number(step)];
}

/** Returns the offsets of a key or list item, or of its nearest ancestor if it is absent. */
export function offsetsAt(root: ValueOffsets, path: KeyPath): ValueOffsets {
  let offsets = root;
  for (const step of path) {
    const next = offsetsOfChild(offsets, step);
    if (next === undefined) break;
    offsets = next;
  }
  return offsets;
}

export function lacksColon(offsets: ValueOffsets): boolean {
  return typeof offsets !== 'number' && offsets.children === NO_COLON;
}

/** Converts offsets to line numbers. Children on the same line as their parent are left out. */
export function linesOf(offsets: ValueOffsets, lineOfOffset: (offset: number) => number): LineTree {
  const line = lineOfOffset(offsetOf(offsets));
  let children: JsonObject | undefined;
  for (const [step, child] of typeof offsets === 'number' ? [] : (offsets.children?.entries() ?? [])) {
    const lines = linesOf(child, lineOfOffset);
    if (lines !== line) put((children ??= {}), String(step), lines);
  }
  return children ? [line, children] : line;
}

/** Returns the line of a key or list item, or of its nearest ancestor if it is absent. */
export function lineAt(root: LineTree, path: KeyPath): number {
  let lines = root;
  for (const step of path) {
    const next = Array.isArray(lines) && isObject(lines[1]) ? own(lines[1], String(step)) : undefined;
    if (next === undefined) break;
    lines = next;
  }
  return Number(Array.isArray(lines) ? lines[0] : lines);
}
