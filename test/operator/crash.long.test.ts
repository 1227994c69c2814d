import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { runExhaustive } from '../faults/exhaustive/runner.js';
import { operatorDelete } from '../faults/exhaustive/scenarios/operator.js';
import { scratch } from '../kube/fixtures.js';

it('an uninstall that is killed after it has deleted its record creates no new record', async () => {
  const report = await runExhaustive({
    scenarios: [operatorDelete],
    only: 'kill after host delete secrets vcsync-system/vcsync.release.team-host.dev #1',
    seed: 1,
    workers: 1,
    program: fileURLToPath(new URL('../../dist/vcsync.js', import.meta.url)),
    traceFile: join(scratch().directory, 'trace.log'),
    print: console.log,
  });
  expect(report).toEqual({ hits: 1, neverHit: [], violations: [] });
}, 300_000);
