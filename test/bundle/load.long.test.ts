import { describe, expect, it } from 'vitest';
import { spawnVcsync } from '../support/program.js';
import { NO_WRITES, useClusters } from '../support/world.js';
import { folderOf } from './fixtures.js';
import { newKept, settings } from './kept.js';

const world = useClusters({ host: {}, virtual: {} });

const edit = async (object: any) => world.virtual.patch(object, { data: { value: 'edited' } }, 'an-editor');

it('restarts over 500 objects with no write, and stores no more for 200 corrections than for one', async () => {
  const kept = await newKept(
    world,
    Array.from({ length: 500 }, (_, index) => settings('1', `c${index}`)),
    { pollInterval: '1s' },
  );
  await kept.sync();
  await kept.writes();
  const process = await kept.serve();
  expect(await kept.writes()).toEqual(NO_WRITES);

  const stored = async () =>
    Promise.all(
      [world.host, world.virtual].flatMap((api) =>
        ['secrets', 'configmaps', 'events'].map(async (resource) =>
          (await api.list(resource, kept.name)).map(({ metadata }) => metadata.uid),
        ),
      ),
    );
  const corrections = async () => (await kept.history())[0].corrections?.count;
  const edited = (await world.virtual.list('configmaps', kept.name)).slice(0, 200);
  await edit(edited[0]);
  await expect.poll(corrections).toBe(1);
  const afterOne = await stored();
  await Promise.all(edited.slice(1).map(async (object) => edit(object)));
  await expect.poll(corrections).toBe(200);

  const { json: history } = await kept.about('history', '-o', 'json');
  expect([history.length, history[0].corrections.recent.length]).toEqual([1, 10]);
  expect(history[0].corrections.recent[0]).toMatchObject({ fields: ['data.value'], writer: 'an-editor', count: 1 });
  expect((await kept.objectWrites()).sort()).toEqual(
    edited.map((one) => `patch configmaps ${one.metadata.name}`).sort(),
  );
  expect(await stored()).toEqual(afterOne);
  expect(await world.virtual.list('events', kept.name)).toMatchObject([{ reason: 'DriftReverted', count: 200 }]);
  expect(process.output.stderr).not.toContain('slowed down');
});

describe('a bundle beyond the limits', () => {
  it('fails alone and with the cause, whatever heap NODE_OPTIONS allows, while the process stays healthy', async () => {
    const kept = await newKept(world, [settings('x'.repeat(100_000))]);
    const texts = {
      // The parser makes an error object for each of these commas.
      noise: `[${','.repeat(1_900_000)}]`,
      deep: `${'['.repeat(9000)}${']'.repeat(9000)}`,
      large: `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {a: ${'x'.repeat(3 * 2 ** 20)}}`,
    };
    for (const [name, text] of Object.entries(texts))
      kept.entry.bundles.push({ name, namespace: kept.name, source: { path: folderOf({ 'all.yaml': text }) } });
    const running = spawnVcsync(['run', '-c', await kept.grantedFile()], {
      ...kept.env,
      NODE_OPTIONS: '--max-old-space-size=8000',
    });
    const causes = () =>
      Object.fromEntries(
        running.logs().flatMap(({ bundle, result, cause }) => (result ? [[bundle, cause ?? result]] : [])),
      );
    await expect.poll(causes, { timeout: 110_000 }).toEqual({
      base: 'succeeded',
      noise: expect.stringContaining('need more than 384 MiB of memory'),
      deep: expect.stringContaining('nested too deeply'),
      large: expect.stringContaining('ConfigMap a is larger than 3 MiB'),
    });
    expect((await running.fetch('/healthz')).status).toBe(200);
    expect(await kept.value()).toHaveLength(100_000);
  });
});
