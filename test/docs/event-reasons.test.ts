import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { problem } from '../../src/converge/decide/problems.js';
import { PROBLEM_STATES } from '../../src/converge/record/record.js';
import { eventFor } from '../../src/converge/report/events.js';
import { REWORDINGS, shownMessage } from '../../src/converge/report/wording.js';

/** These are written as `reason` too, but in an API error or a Node's condition. */
const NOT_EVENTS = ['Forbidden', 'Invalid', 'StandIn'];

const sources = readdirSync('src', { recursive: true, encoding: 'utf8' })
  // The operator's reasons are mostly those of conditions. The last test of this block covers its Events.
  .filter((file) => file.endsWith('.ts') && !file.endsWith('wording.ts') && !file.startsWith('operator'))
  .map((file) => readFileSync(`src/${file}`, 'utf8'));

/** Finds `reason: 'Name'`, and `reason: CONSTANT` where the same file defines the constant. */
function reasonsIn(source: string): string[] {
  return [...source.matchAll(/\breason: (?:'([A-Z][A-Za-z]+)'|([A-Z_]+)\b)/g)].flatMap(
    ([, literal, constant]) => literal ?? new RegExp(`const ${constant} = '([A-Z][A-Za-z]+)'`).exec(source)?.[1] ?? [],
  );
}

describe('the troubleshooting page', () => {
  it('has a row for each Event reason in the code, and for no other', () => {
    // A change that the deletion brake holds gets no Event of its own.
    const states = PROBLEM_STATES.filter((state) => state !== 'held');
    const inCode = [
      ...states.map((state) => eventFor(problem(state, '', [], '')).reason),
      ...sources.flatMap(reasonsIn),
    ];
    const rows = readFileSync('docs/troubleshooting.md', 'utf8').matchAll(/^\| `([A-Z][A-Za-z]+)` +\|/gm);
    expect([...rows].map(([, reason]) => reason).sort()).toEqual(
      [...new Set(inCode)].filter((reason) => !NOT_EVENTS.includes(reason)).sort(),
    );
  });

  it("names each reason of the operator's Events", () => {
    const read = (file: string) => readFileSync(`src/operator/${file}`, 'utf8');
    const faults = ['fault.ts', 'api/refusal.ts'].flatMap((file) => [...read(file).matchAll(/\| '(\w+)'/g)]);
    const others = readdirSync('src/operator/controller').flatMap((file) => [
      ...read(`controller/${file}`).matchAll(/\.emit\('\w+', '(\w+)'/g),
    ]);
    const page = readFileSync('docs/troubleshooting.md', 'utf8');
    expect(faults.length * others.length).toBeGreaterThan(0);
    for (const [, reason] of [...faults, ...others]) expect(page).toContain(`\`${reason}\``);
  });
});

describe('a stored message that is shown in other words', () => {
  it.each(REWORDINGS)('"%s" is still in the code, and is reworded only once', (stored, shown) => {
    expect(sources.some((source) => source.includes(stored))).toBe(true);
    expect(shownMessage(shownMessage(stored))).toBe(shown);
  });

  it('keeps its stored words in the problem, and has the new ones in the Event', () => {
    const refusal = problem('refused', '', [], 'spec.nodeName: forbidden; the operator can allow it');
    expect(eventFor(refusal).message).toBe('spec.nodeName: forbidden; the platform team can allow it');
    expect(refusal.message).toContain('the operator');
  });
});
