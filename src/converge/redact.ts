import { overlaps, valuesAt } from '../json/path.js';
import { stringifyJson } from '../json/text.js';
import { entries, isObject, type Json } from '../json/value.js';
import type { FieldDifference } from '../compare/values.js';
import type { KindFacts } from '../kinds/facts.js';
import { ApiError } from '../kube/errors.js';

export const MASK = '(hidden)';

/** Shorter values are not masked. They would match all over a message, and the masked places would reveal them. */
const MIN_HIDDEN_LENGTH = 4;

export function maskField(facts: KindFacts, field: FieldDifference): FieldDifference {
  if (!facts.secretFields?.some((secret) => overlaps(field.path, secret))) return field;
  return {
    path: field.path,
    before: field.before === undefined ? undefined : MASK,
    after: field.after === undefined ? undefined : MASK,
  };
}

/** Masks the secret values of these objects in a message. The server or a webhook may quote the object in it. */
export function redactMessage(facts: KindFacts, message: string, objects: readonly (Json | undefined)[]): string {
  const values = (facts.secretFields ?? [])
    .flatMap((path) => objects.flatMap((object) => valuesAt(object, path)))
    .flatMap((field) => (isObject(field) ? entries(field).map(([, value]) => value) : [field]))
    // A password that YAML has read as a number is invalid, so a refusal is likely to quote exactly that value.
    .map((value) => (typeof value === 'string' ? value : stringifyJson(value)));
  const forms = values
    .flatMap((value) => [value, Buffer.from(value, 'base64').toString(), Buffer.from(value).toString('base64')])
    .flatMap((text) => [text, text.trim(), JSON.stringify(text).slice(1, -1)])
    .filter((text) => text.length >= MIN_HIDDEN_LENGTH);
  return forms.sort((a, b) => b.length - a.length).reduce((text, form) => text.replaceAll(form, MASK), message);
}

/**
 * Masks the secret values in the message of an API error. It edits the error in place, because the caller rethrows it.
 */
export function redactError(facts: KindFacts, error: unknown, objects: readonly (Json | undefined)[]): void {
  if (error instanceof ApiError) error.message = redactMessage(facts, error.message, objects);
}
