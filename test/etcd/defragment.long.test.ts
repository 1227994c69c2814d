import { expect, it } from 'vitest';
import { defragment, isWorthDefragmenting, type MaintenanceStep } from '../../src/release/etcd/defragment.js';
import { startedMembers, type Member } from './members.js';

const MIB = 2 ** 20;
const VALUE = 'x'.repeat(MIB);

async function stepsOn(members: Member[]) {
  const steps: MaintenanceStep[] = [];
  const clients = members.map(({ client }) => client);
  await defragment(clients, (step) => steps.push(step));
  return steps;
}

async function fill(member: Member) {
  const writes = async () => {
    for (let index = 0; index < 100; index++) await member.put('big', VALUE);
  };
  await expect(writes()).rejects.toThrow('database space exceeded');
}

it.each([
  [20, 1, false, false],
  [100, 60, false, false],
  [100, 50, false, true],
  [2000, 1800, true, true],
  [2000, 1990, true, false],
])('a file of %i MiB with %i in use, full: %s, is worth defragmenting: %s', (file, used, isFull, expected) => {
  expect(isWorthDefragmenting({ fileBytes: file * MIB, usedBytes: used * MIB }, isFull)).toBe(expected);
});

it('shrinks the files of three members, the leader last, but only when it pays and all are up', async () => {
  const { members } = await startedMembers(3);
  const [first, , third] = members as [Member, Member, Member];
  for (let index = 0; index < 40; index++) await first.put('big', VALUE);
  expect(await stepsOn(members)).toEqual([]);

  await first.client.call('kv/compaction', { revision: (await first.client.status()).revision, physical: true });
  const usedBytes = async () => {
    await first.put('small', 'kept');
    return Math.max(...(await Promise.all(members.map(async ({ client }) => (await client.status()).usedBytes))));
  };
  await expect.poll(usedBytes, { timeout: 30_000 }).toBeLessThan(4 * MIB);

  await third.kill();
  await expect(stepsOn(members)).rejects.toThrow('ECONNREFUSED');
  for (const member of members) expect(member.fileBytes()).toBeGreaterThan(40 * MIB);

  third.start();
  for (const member of members) await member.hasQuorum();
  const steps: any[] = await stepsOn(members);
  expect(steps.map(({ member }) => member).sort()).toEqual(['m0', 'm1', 'm2']);
  expect(await members.find(({ name }) => name === steps[2].member)!.client.status()).toMatchObject({ isLeader: true });
  for (const member of members) {
    expect(member.fileBytes()).toBeLessThan(20 * MIB);
    expect(await member.get('big')).toBe(VALUE);
  }
  expect(await stepsOn(members)).toEqual([]);
});

it('makes an etcd that its history has filled accept writes again', async () => {
  const { members } = await startedMembers(1, `--quota-backend-bytes=${8 * MIB}`);
  const [member] = members as [Member];
  await fill(member);
  expect((await stepsOn(members)).map(({ did }) => did)).toEqual(['compact', 'defragment', 'clear the NOSPACE alarm']);
  await member.put('small', 'written');
  expect(await member.get('big')).toBe(VALUE);
});

it('keeps the alarm of an etcd that is full of live data, until its quota is raised', async () => {
  const { members } = await startedMembers(1);
  const [member] = members as [Member];
  const restartWithQuota = async (bytes: number) => {
    await member.kill();
    member.start(`--quota-backend-bytes=${bytes}`);
    await member.hasQuorum();
  };
  for (let index = 0; index < 10; index++) await member.put(`live-${index}`, VALUE);
  await restartWithQuota(8 * MIB);
  await fill(member);
  await expect(stepsOn(members)).rejects.toThrow(/is full.*its quota is 8 MiB; raise --quota-backend-bytes/);
  await expect(member.put('small', 'refused')).rejects.toThrow('database space exceeded');

  await restartWithQuota(64 * MIB);
  expect((await stepsOn(members)).at(-1)).toEqual({ did: 'clear the NOSPACE alarm' });
  await member.put('small', 'written');
});
