import { expect, it } from 'vitest';
import { useClusters } from '../support/world.js';
import { newWorkloads } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

const SECONDS = '/spec/tolerations/0/tolerationSeconds';
const setSeconds = (value: number) => [{ op: 'replace', path: SECONDS, value }];
const preference = { weight: 1, preference: { matchExpressions: [{ key: 'spot', operator: 'Exists' }] } };
const affinity = { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [preference] } };
const schedulingGates = [{ name: 'wait' }];

it("the host's tolerationSeconds and preferred nodes stay until the tenant edits its own", async () => {
  const tenant = await newWorkloads(world);
  const pod = await tenant.pod('web', { schedulingGates });
  await tenant.sync();
  const copy = await tenant.copyOf(pod);
  await world.host.patch(copy, [...setSeconds(10), { op: 'add', path: '/spec/affinity', value: affinity }]);
  await tenant.expectQuietRestart();

  await world.virtual.patch(pod, setSeconds(60));
  await tenant.sync();
  expect((await world.host.read(copy)).spec.tolerations[0].tolerationSeconds).toBe(60);
});

it('a copy without a placement digest gets no write for it', async () => {
  const tenant = await newWorkloads(world);
  const pod = await tenant.pod('web', { schedulingGates, affinity });
  await tenant.sync();
  const remove = { op: 'remove', path: '/metadata/annotations/vcsync.io~1placement-digest' };
  await world.host.patch(await tenant.copyOf(pod), [remove]);
  await tenant.expectQuietRestart();
});
