import { distance } from 'fastest-levenshtein';

/** Returns the candidate of which `word` is most likely a misspelling, if any. Case, `-` and `_` are ignored. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  const typed = fold(word);
  let best: string | undefined;
  let bestCost = Infinity;
  for (const candidate of candidates) {
    const cost = costOfSlip(typed, fold(candidate));
    if (cost < bestCost) [best, bestCost] = [candidate, cost];
  }
  return best;
}

function fold(word: string): string {
  return word.toLowerCase().replace(/[-_\s]/g, '');
}

function costOfSlip(typed: string, meant: string): number {
  const edits = distance(typed, meant);
  const swapsTwoLetters = edits === 2 && typed.split('').sort().join('') === meant.split('').sort().join('');
  if (swapsTwoLetters) return 1;
  if (edits <= Math.min(3, Math.max(typed.length, meant.length) / 3)) return edits;
  // A partial name (`namespace` for `hostNamespace`) ranks below every misspelling.
  const [shorter, longer] = typed.length < meant.length ? [typed, meant] : [meant, typed];
  const isHalf = shorter.length >= 4 && shorter.length * 2 >= longer.length;
  return isHalf && (longer.startsWith(shorter) || longer.endsWith(shorter)) ? 3 + edits : Infinity;
}
