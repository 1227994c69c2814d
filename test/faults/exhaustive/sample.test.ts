import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { GUARDS, withoutGuard } from '../guards.js';
import { runExhaustive } from './runner.js';
import { SCENARIOS } from './scenarios.js';

const program = fileURLToPath(new URL('../../../dist/vcsync.js', import.meta.url));

describe('the exhaustive run', () => {
  it('finds no violation in the clean run and one sampled case of each scenario', { timeout: 900_000 }, async () => {
    const directory = mkdtempSync(join(tmpdir(), 'vcsync-faults-'));
    const traceFile = join(directory, 'trace.log');
    const { violations, hits, neverHit } = await runExhaustive({
      scenarios: SCENARIOS,
      sample: SCENARIOS.length,
      seed: 1,
      workers: 1,
      program,
      traceFile,
      print: console.log,
    });
    expect(violations, `see ${traceFile}`).toEqual([]);
    expect(hits + neverHit.length).toBe(SCENARIOS.length);
    expect(hits).toBeGreaterThan(neverHit.length);
    rmSync(directory, { recursive: true });
  });

  it.each(Object.keys(GUARDS))('still finds the lines of the guard %s', (guard) => {
    expect(() => withoutGuard(guard)).not.toThrow();
  });
});
