import { isObject, own, put, type Json, type JsonObject } from '../json/value.js';

type Path = readonly (string | number)[];

/** Where a value is written: the offset of its key or list item. A number alone is enough for most values. */
export type Place = number | DetailedPlace;

interface DetailedPlace {
  readonly offset: number;
  /** The places of a list's items, or of a map's values. */
  readonly inside: readonly Place[] | ReadonlyMap<string, Place> | undefined;
}

/** The `inside` of a key that has no colon and no value, like `b` in `{a: 1, b}`. */
export const NO_COLON: readonly Place[] = [];

/** The lines of a value and of what it holds, as JSON: `line`, or `[line, {key or index: lines}]`. */
export type Lines = Json;

export function offsetOf(place: Place): number {
  return typeof place === 'number' ? place : place.offset;
}

export function movedTo(place: Place, offset: number): Place {
  return typeof place === 'number' ? offset : { offset, inside: place.inside };
}

export function placeInside(place: Place, step: string | number): Place | undefined {
  if (typeof place === 'number' || !place.inside) return undefined;
  return 'get' in place.inside ? place.inside.get(String(step)) : place.inside[Number(step)];
}

/** The place of that key or item, else of its nearest ancestor. */
export function placeAt(root: Place, path: Path): Place {
  let place = root;
  for (const step of path) {
    const next = placeInside(place, step);
    if (next === undefined) break;
    place = next;
  }
  return place;
}

export function lacksColon(place: Place): boolean {
  return typeof place !== 'number' && place.inside === NO_COLON;
}

/** Leaves out whatever stands on the same line as its parent. */
export function linesOf(place: Place, lineOfOffset: (offset: number) => number): Lines {
  const line = lineOfOffset(offsetOf(place));
  let inside: JsonObject | undefined;
  for (const [step, child] of typeof place === 'number' ? [] : (place.inside?.entries() ?? [])) {
    const lines = linesOf(child, lineOfOffset);
    if (lines !== line) put((inside ??= {}), String(step), lines);
  }
  return inside ? [line, inside] : line;
}

/** The line of that key or item, else of its nearest ancestor. */
export function lineAt(root: Lines, path: Path): number {
  let lines = root;
  for (const step of path) {
    const next = Array.isArray(lines) && isObject(lines[1]) ? own(lines[1], String(step)) : undefined;
    if (next === undefined) break;
    lines = next;
  }
  return Number(Array.isArray(lines) ? lines[0] : lines);
}
