import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { dialTcp } from '../../src/release/etcd/client.js';
import { prepareMember } from '../../src/release/etcd/join.js';
import { vcsync } from '../support/program.js';
import { newMembers, type Member } from './members.js';

it('starts a cluster once, replaces one lost volume, and starts nothing on two', async () => {
  const { members, pkiDirectory } = await newMembers(3);
  const [first, second, third] = members as [Member, Member, Member];
  const prepare = async (member: Member, peerUrl = member.peerUrl) =>
    prepareMember({
      peerUrl,
      pkiDirectory,
      dataDirectory: member.dataDirectory,
      others: members.filter((one) => one !== member).map(({ client }) => client),
      reachFirstMember:
        member === first ? undefined : async () => void (await dialTcp('127.0.0.1', first.peerPort)).destroy(),
    });
  const start = async (member: Member, state: string) => {
    await expect.poll(async () => prepare(member), { timeout: 60_000, interval: 500 }).toMatchObject({ is: 'ready' });
    member.start(`--initial-cluster-state=${state}`);
  };
  const ids = async () => ((await second.client.call('cluster/member/list')) as any).members.map(({ ID }: any) => ID);

  expect(await prepare(second)).toMatchObject({ is: 'waiting' });
  await start(first, 'new');
  await start(second, 'new');
  await second.hasQuorum();
  await second.put('key', 'acknowledged');
  const founders: string[] = await ids();

  // The third member is late, and finds the cluster marked as started.
  writeFileSync(join(pkiDirectory, 'etcd-cluster-state'), 'existing');
  await start(third, 'existing');
  await third.hasQuorum();
  expect(await prepare(third)).toMatchObject({ is: 'ready' });
  expect(await ids()).toEqual(founders);

  await first.loseVolume();
  await start(first, 'existing');
  await first.hasQuorum();
  expect(await first.get('key')).toBe('acknowledged');
  expect((await ids()).map((id: string) => founders.includes(id)).sort()).toEqual([false, true, true]);

  await first.loseVolume();
  await second.loseVolume();
  await third.kill();
  for (const member of [first, second]) {
    expect(await prepare(member)).toMatchObject({ is: 'waiting', reason: expect.stringContaining('from a backup') });
    expect(readdirSync(member.dataDirectory)).toEqual([]);
  }

  expect(await prepare(third, 'https://clone:2380')).toMatchObject({ is: 'refused' });
  rmSync(join(third.dataDirectory, 'etcd-member.v1'));
  expect(await prepare(third)).toMatchObject({ is: 'refused', reason: expect.stringContaining('with one member') });
});

it('refuses a fourth Pod', async () => {
  const { status, stderr } = await vcsync(['etcd-join', 'a-control-plane-3', '--domain=localhost']);
  expect(status).not.toBe(0);
  expect(stderr).toContain('scale the StatefulSet back to 3');
});
