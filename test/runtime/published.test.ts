import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { publishedSchemas } from '../../src/commands/schemas.js';

it('the schemas in config/schemas are current; npm run schemas writes them', () => {
  const files = readdirSync('config/schemas').map((name) => [
    name,
    JSON.parse(readFileSync(`config/schemas/${name}`, 'utf8')),
  ]);
  expect(Object.fromEntries(files)).toEqual(JSON.parse(JSON.stringify(publishedSchemas())));
});

it('the demo shows a restart with no write, a plan and a replace', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ['--import', 'tsx', 'hack/demo.ts'], {
    env: { ...process.env, NO_COLOR: '1' },
  });
  const steps = stdout.split(/^\d\. /m);
  expect(steps[2]?.match(/counted: \d+/g)).toEqual(['counted: 0', 'counted: 0']);
  expect(steps[3]).toMatch(/counted: 1\n\s+patch storageclasses efs\n.*counted: 0\n.*"tier":"gold"/);
  expect(steps[4]).toMatch(/blocked StorageClass efs[^]*exit status 3/);
  expect(steps[5]).toMatch(/replace \(recreate\) StorageClass efs[^]*1 to replace[^]*1 replaced[^]*"gid":"1000"/);
});
