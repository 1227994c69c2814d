import type * as z from 'zod';
import { validate } from '../../config/validate.js';
import type { KeyPath } from '../../json/key-path.js';
import type { Json } from '../../json/value.js';
import { InputError } from '../../yaml/input-error.js';

export type RefusalReason =
  'InvalidSpec' | 'InvalidClass' | 'NamespaceNotAllowed' | 'NotAllowedByClass' | 'UpgradeRefused' | 'ImmutableSetting';

/** Why a Tenant is not applied. Whatever is installed stays as it is. The message names the cause and what to do. */
export interface Refusal {
  readonly type: 'refused';
  readonly reason: RefusalReason;
  readonly message: string;
}

export function refusal(reason: RefusalReason, message: string): Refusal {
  return { type: 'refused', reason, message };
}

/** Returns the first problem that a schema finds, judged as in a config file. `base` is the value's path in its object. */
export function schemaRefusal(
  reason: RefusalReason,
  schema: z.ZodType,
  value: Json,
  base: KeyPath,
): Refusal | undefined {
  try {
    validate(schema, { value, positionOf: () => ({ file: '' }) }, base);
    return undefined;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return refusal(reason, error.problems[0]?.message ?? error.message);
  }
}
