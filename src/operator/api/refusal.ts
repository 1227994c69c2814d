import type * as z from 'zod';
import { formatKeyPath, type KeyPath } from '../../json/key-path.js';

export type RefusalReason =
  | 'InvalidSpec'
  | 'InvalidClass'
  | 'NamespaceNotAllowed'
  | 'NotAllowedByClass'
  | 'UpgradeRefused'
  | 'ImmutableSetting';

/** Why a Tenant is not applied. Whatever is installed stays as it is. The message names the cause and what to do. */
export interface Refusal {
  readonly type: 'refused';
  readonly reason: RefusalReason;
  readonly message: string;
}

export function refusal(reason: RefusalReason, message: string): Refusal {
  return { type: 'refused', reason, message };
}

/** Returns the first problem that a schema finds. `base` is the path of the value in its object. */
export function schemaRefusal(
  reason: RefusalReason,
  schema: z.ZodType,
  value: unknown,
  base: KeyPath,
): Refusal | undefined {
  const [issue] = schema.safeParse(value).error?.issues ?? [];
  return issue && refusal(reason, `${formatKeyPath([...base, ...(issue.path as KeyPath)])}: ${issue.message}`);
}
