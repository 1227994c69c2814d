import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { runsOf } from './fixtures.js';
import type { Tenant } from './tenant.js';

/** The resources that a restart may write to. */
const EXEMPT = ['leases', 'selfsubjectaccessreviews'];

/** The syncer's writes, by the API servers' own audit logs. Only the suite's own host has one. */
async function writesOf(tenant: Tenant) {
  const entriesIn = (log: string, user: string) =>
    log
      .split('\n')
      .slice(0, -1)
      .filter((line) => line.startsWith('{"kind":"Event"'))
      .map((line) => JSON.parse(line))
      .filter((entry) => entry.user.username === user && !EXEMPT.includes(entry.objectRef.resource))
      .map(({ verb, requestURI }) => `${verb} ${requestURI}`);
  const hostLog = process.env.VCSYNC_TEST_AUDIT_LOG;
  const account = `system:serviceaccount:${tenant.name}:${tenant.name}-syncer`;
  return {
    virtual: entriesIn(await tenant.host.run('logs', `${tenant.name}-control-plane-0`), 'vcsync'),
    host: hostLog === undefined ? undefined : entriesIn(readFileSync(hostLog, 'utf8'), account),
    versions: (await tenant.copies('pods,services,configmaps,secrets,pvc')).map(
      ({ metadata }) => metadata.resourceVersion,
    ),
  };
}

/** Whether the tenant's one syncer is another than this, and has been over everything. */
async function hasTakenOver(tenant: Tenant, earlierUid: string) {
  const [syncer, ...others] = await tenant.podsOf('syncer');
  if (others.length > 0 || !syncer || syncer.metadata.uid === earlierUid) return false;
  return (await tenant.host.run('logs', syncer.metadata.name)).includes('"caught up"');
}

/** Deletes the syncer's Pod, and expects that its successor sends no write and that no container restarts. */
export async function expectInvisibleRestart(tenant: Tenant): Promise<void> {
  const syncer = `deployment/${tenant.name}-syncer`;
  // What earlier tests left must have gone, and the last Events must have come back.
  await expect.poll(async () => tenant.in('default').run('get', 'namespaces')).not.toContain('Terminating');
  const plan = async () => tenant.host.exec(syncer, 'vcsync', 'plan', '-c', '/etc/vcsync/config.yaml', '-o', 'json');
  await expect.poll(async () => JSON.parse(await plan()).changes).toEqual([]);
  const observe = async () => ({ runs: runsOf(await tenant.copies('pods')), writes: await writesOf(tenant) });
  const before = await observe();
  expect(before.writes.virtual).not.toEqual([]);
  expect(before.writes.host).not.toEqual([]);

  const [{ metadata }] = await tenant.podsOf('syncer');
  await tenant.host.run('delete', 'pod', metadata.name);
  await expect.poll(async () => hasTakenOver(tenant, metadata.uid)).toBe(true);
  await tenant.host.rolledOut(syncer);

  expect(await observe()).toEqual(before);
}
