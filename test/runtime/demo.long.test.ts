import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';

it('the demo shows a restart with no write, a plan and a replace', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ['--import', 'tsx', 'hack/demo.ts'], {
    env: { ...process.env, NO_COLOR: '1' },
  });
  expect(stdout).not.toMatch(/configmaps|vcsync\.io\/uid|metadata\.labels/i);
  const steps = stdout.split(/^\d\. /m);
  expect(steps[2]?.match(/counted: \d+/g)).toEqual(['counted: 0', 'counted: 0']);
  expect(steps[3]).toMatch(/counted: 1\n\s+patch storageclasses efs\n.*counted: 0\n.*"tier":"gold"/);
  expect(steps[4]).toMatch(/blocked StorageClass efs[^]*exit status 3/);
  expect(steps[5]).toMatch(/replace \(recreate\) StorageClass efs[^]*1 to replace[^]*1 replaced[^]*"gid":"1000"/);
});
