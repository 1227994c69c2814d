import { expect, it } from 'vitest';
import { sharedTenant } from './fixtures.js';
import { run, start, VCSYNC } from './programs.js';

const { name } = sharedTenant();

it('list, status, explain and check reach a release that has no address, through a port-forward', async () => {
  const vcsync = async (...args: string[]) => JSON.parse(await run([...VCSYNC, ...args, '-n', name, '-o', 'json']));
  expect((await vcsync('list')).releases).toMatchObject([
    { name, ready: true, sleeping: false, endpoint: `https://${name}-api.${name}.svc`, errors: [] },
  ]);
  // Other test files may have left refused objects in the shared tenant, and those change the exit status.
  const { stdout } = await start([...VCSYNC, 'status', name, '-n', name, '-o', 'json']).ended;
  const { tenants, errors } = JSON.parse(stdout);
  expect(errors).toEqual([]);
  expect(tenants[0].kinds).toContainEqual(
    expect.objectContaining({ bundle: 'coredns', kind: 'Deployment', inSync: 1, pending: 0 }),
  );
  expect(await vcsync('explain', name, 'svc', 'kube-system/kube-dns')).toMatchObject({ state: 'inSync' });
  expect((await vcsync('check', name)).checks).toContainEqual(
    expect.objectContaining({ subject: 'cluster', result: 'ok', message: expect.stringContaining('127.0.0.1') }),
  );
});
