import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { buildProgram } from '../guards.js';
import { runExhaustive } from './runner.js';
import { SCENARIOS } from './scenarios.js';

/** Without `only`, the clean run has the violation. */
it.for([
  { guard: 'spent', scenario: 'claim', violation: 'claim lost' },
  { guard: 'confirm', scenario: 'late-watches', violation: 'deleted while needed' },
  { guard: 'live-check', scenario: 'late-watches', violation: 'deleted while needed' },
  { guard: 'uid', scenario: 'same-name', violation: 'step not done' },
  { guard: 'redaction', scenario: 'refused-secret', violation: 'secret shown' },
  { guard: 'fence', scenario: 'lost-lease', violation: 'write past the Lease' },
  {
    guard: 'brake',
    scenario: 'pod',
    only: 'rewind of host to before host create pods team-host/web-red-team #1',
    violation: 'deleted while needed: virtual delete pods',
  },
])('$scenario has a violation without the guard $guard', { timeout: 300_000 }, async (row) => {
  const directory = mkdtempSync(join(tmpdir(), 'vcsync-faults-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const { violations } = await runExhaustive({
    scenarios: SCENARIOS.filter(({ name }) => name === row.scenario),
    ...(row.only ? { only: row.only } : { sample: 0 }),
    seed: 1,
    workers: 1,
    without: row.guard,
    program: await buildProgram(directory, row.guard),
    traceFile: join(directory, 'trace.log'),
    print: () => undefined,
  });
  expect(violations).toContainEqual(expect.stringContaining(row.violation));
});
