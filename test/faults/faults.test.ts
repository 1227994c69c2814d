import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { roundOf } from './schedule.js';
import { runSuite } from './suite.js';

const program = fileURLToPath(new URL('../../dist/vcsync.js', import.meta.url));

describe('the fault suite', () => {
  it.each([
    {
      mode: 'in one host namespace',
      faults: 20,
      hostNamespaces: false,
      restores: ['tenant restore', 'host restore, bumped'] as const,
    },
    {
      mode: 'with hostNamespaces',
      faults: 12,
      hostNamespaces: true,
      restores: ['host restore', 'tenant restore, bumped'] as const,
    },
  ])(
    'finds no violation $mode after every type of fault and two restores',
    { timeout: 900_000 },
    async ({ faults, hostNamespaces, restores }) => {
      const directory = mkdtempSync(join(tmpdir(), 'vcsync-faults-'));
      const traceFile = join(directory, 'trace.log');
      const { violations, hits } = await runSuite({
        seed: 1,
        faults,
        hostNamespaces,
        restores,
        replicas: 1,
        program,
        traceFile,
      });
      expect(violations, `see ${traceFile}`).toEqual([]);
      expect(Object.values(hits)).not.toContain(0);
      rmSync(directory, { recursive: true });
    },
  );

  it('takes the same steps for the same seed, and others for another seed or round', () => {
    expect(roundOf(7, 1)).toEqual(roundOf(7, 1));
    expect(roundOf(7, 1)).not.toEqual(roundOf(8, 1));
    expect(roundOf(7, 1)).not.toEqual(roundOf(7, 2));
  });
});
