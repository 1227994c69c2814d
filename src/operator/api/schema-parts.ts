import * as z from 'zod';
import { isObject, type JsonObject } from '../../json/value.js';

/** A map whose content the API server stores without checking it. */
export const freeFormSchema: z.ZodType<JsonObject> = z
  .any()
  .refine(isObject, { error: 'must be a map' })
  .meta({ type: 'object', 'x-kubernetes-preserve-unknown-fields': true });

export const countSchema = z.int32().min(0);
export const timeSchema = z.string().meta({ format: 'date-time' });

/** The name of a version or a size that a class offers. */
export const choiceNameSchema = z.string().regex(/^[A-Za-z0-9][-A-Za-z0-9_.]{0,62}$/, {
  error: 'must be 1 to 63 letters, digits, "-", "_" or "."',
});

/** Makes the API server refuse two items with the same value of `key`. */
export function keyedBy(key: string): Record<string, unknown> {
  return { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': [key] };
}

/** A CEL rule that the API server checks. */
export function serverRule(rule: string, message: string): Record<string, unknown> {
  return { 'x-kubernetes-validations': [{ rule, message }] };
}

const conditionSchema = z.object({
  type: z.string().describe('What the condition is about.'),
  status: z.enum(['True', 'False', 'Unknown']).describe('Whether it holds.'),
  reason: z.string().optional().describe('The cause, as one word.'),
  message: z.string().optional().describe('The cause, and what to do.'),
  observedGeneration: z.int().optional().describe('The generation that the condition describes.'),
  lastTransitionTime: timeSchema.optional().describe('When `status` last changed.'),
});

export type Condition = z.output<typeof conditionSchema>;

export const conditionsSchema = z.array(conditionSchema).meta(keyedBy('type'));
