import { distance } from 'fastest-levenshtein';

/** Returns the candidate of which `word` is most likely a misspelling, if any. Case, `-` and `_` are ignored. */
export function closestMatch(word: string, candidates: Iterable<string>): string | undefined {
  const typed = normalizeWord(word);
  let best: string | undefined;
  let bestCost = Infinity;
  for (const candidate of candidates) {
    const cost = misspellingCost(typed, normalizeWord(candidate));
    if (cost < bestCost) [best, bestCost] = [candidate, cost];
  }
  return best;
}

function normalizeWord(word: string): string {
  return word.toLowerCase().replace(/[-_\s]/g, '');
}

function misspellingCost(typed: string, intended: string): number {
  const edits = distance(typed, intended);
  const swapsTwoLetters = edits === 2 && typed.split('').sort().join('') === intended.split('').sort().join('');
  if (swapsTwoLetters) return 1;
  if (edits <= Math.min(3, Math.max(typed.length, intended.length) / 3)) return edits;
  // A partial name (`namespace` for `hostNamespace`) ranks below every misspelling.
  const [shorter, longer] = typed.length < intended.length ? [typed, intended] : [intended, typed];
  const isHalf = shorter.length >= 4 && shorter.length * 2 >= longer.length;
  return isHalf && (longer.startsWith(shorter) || longer.endsWith(shorter)) ? 3 + edits : Infinity;
}
