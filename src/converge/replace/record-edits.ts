import type { ConvergeDecision } from '../decide/decision.js';
import { setEntry, type RecordState } from '../record/record.js';

/** Returns the edit to store in the record before a step of a replace, so that a restart can finish the replace. */
export function recordEditFor(
  decision: ConvergeDecision,
  key: string,
  plainName: string,
): ((draft: RecordState) => void) | undefined {
  const rename = (draft: RecordState, name: string): void =>
    setEntry(draft.names, key, name === plainName ? undefined : name);
  switch (decision.action) {
    case 'replace':
      return (draft) => {
        draft.replacing[key] = decision.intent;
        rename(draft, decision.successorName);
      };
    case 'keepOldObject':
      return (draft) => rename(draft, decision.successorName);
    case 'endReplace':
      return (draft) => {
        const wanted = draft.replacing[key]?.wanted;
        if (wanted !== undefined && !decision.isAbandoned) draft.replaced[key] = wanted;
        setEntry(draft.replacing, key, undefined);
      };
    default:
      return undefined;
  }
}
