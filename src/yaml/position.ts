import { isObject, own, put, type Json, type JsonObject } from '../json/value.js';

type Path = readonly (string | number)[];

/** The text offset of a value's key or list item, and the offsets of its children if it has any. */
export type Place = number | DetailedPlace;

interface DetailedPlace {
  readonly offset: number;
  /** The offsets of a list's items or of a map's values. */
  readonly inside: readonly Place[] | ReadonlyMap<string, Place> | undefined;
}

/** Marks a key that has no colon and no value, like `b` in `{a: 1, b}`. */
export const NO_COLON: readonly Place[] = [];

/** The line numbers of a value and its children, as JSON: `line`, or `[line, {key or index: lines}]`. */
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

/** Returns the offsets of a key or list item, or of its nearest ancestor if it is absent. */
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

/** Converts offsets to line numbers. Children on the same line as their parent are left out. */
export function linesOf(place: Place, lineOfOffset: (offset: number) => number): Lines {
  const line = lineOfOffset(offsetOf(place));
  let inside: JsonObject | undefined;
  for (const [step, child] of typeof place === 'number' ? [] : (place.inside?.entries() ?? [])) {
    const lines = linesOf(child, lineOfOffset);
    if (lines !== line) put((inside ??= {}), String(step), lines);
  }
  return inside ? [line, inside] : line;
}

/** Returns the line of a key or list item, or of its nearest ancestor if it is absent. */
export function lineAt(root: Lines, path: Path): number {
  let lines = root;
  for (const step of path) {
    const next = Array.isArray(lines) && isObject(lines[1]) ? own(lines[1], String(step)) : undefined;
    if (next === undefined) break;
    lines = next;
  }
  return Number(Array.isArray(lines) ? lines[0] : lines);
}
