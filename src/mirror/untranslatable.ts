export interface FieldRefusal {
  readonly field: string;
  readonly reason: string;
}

/**
 * The object cannot be mirrored as it is, and the message tells its owner why. The record stores the message, so see
 * converge/report/wording.ts before you change its words.
 */
export class Untranslatable extends Error {
  override readonly name = 'Untranslatable';
  readonly refusals: readonly FieldRefusal[];

  constructor(
    readonly field: string,
    readonly reason: string,
    others: readonly FieldRefusal[] = [],
  ) {
    const refusals = [{ field, reason }, ...others];
    super(describe(refusals));
    this.refusals = refusals;
  }
}

/** Fields that are refused for the same reason are listed together. */
function describe(refusals: readonly FieldRefusal[]): string {
  const fieldsByReason = new Map<string, Set<string>>();
  for (const { field, reason } of refusals)
    fieldsByReason.set(reason, (fieldsByReason.get(reason) ?? new Set<string>()).add(field));
  return [...fieldsByReason].map(([reason, fields]) => `${[...fields].join(', ')}: ${reason}`).join('. ');
}

/** Throws one `Untranslatable` for all of these, if there are any. */
export function refuseAll([first, ...others]: readonly FieldRefusal[]): void {
  if (first) throw new Untranslatable(first.field, first.reason, others);
}

/** Runs a check, and returns what it refuses instead of throwing. */
export function refusalsOf(check: () => unknown): readonly FieldRefusal[] {
  try {
    check();
    return [];
  } catch (error) {
    if (error instanceof Untranslatable) return error.refusals;
    throw error;
  }
}
