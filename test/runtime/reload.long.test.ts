import { mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { configMap, folderOf } from '../bundle/fixtures.js';
import { spawnVcsync } from '../support/program.js';
import { newTenant, NO_WRITES, useClusters, type Tenant } from '../support/world.js';

const world = useClusters({ host: {}, virtual: {} });

/** Starts `run` on a file that is laid out as a mounted ConfigMap is. */
async function started({ config, grantedFile }: Tenant) {
  await grantedFile();
  const folder = folderOf({});
  const file = join(folder, 'config.yaml');
  let version = 0;
  const swap = () => {
    mkdirSync(join(folder, `..${++version}`));
    writeFileSync(join(folder, `..${version}/config.yaml`), JSON.stringify(config));
    symlinkSync(`..${version}`, join(folder, '..next'));
    renameSync(join(folder, '..next'), join(folder, '..data'));
  };
  swap();
  symlinkSync('..data/config.yaml', file);
  const process = spawnVcsync(['run', '-c', file]);
  const logged = (text: string) => process.logs().filter(({ msg }) => msg.includes(text));
  /** Does something, and gives the next log line with that text. */
  const after = async (action: () => unknown, text = 'config reloaded') => {
    const { length } = logged(text);
    action();
    await expect.poll(() => logged(text)[length]).toBeDefined();
    return logged(text)[length];
  };
  await expect.poll(() => logged('caught up')).not.toEqual([]);
  const write = (text = JSON.stringify(config)) => writeFileSync(file, text);
  return { ...process, swap, write, after, logged };
}

describe('a running syncer', () => {
  it('adds, restarts and removes only the tenant that has changed, and deletes nothing', async () => {
    const [a, b] = await Promise.all([newTenant(world), newTenant(world)]);
    const [ofA, ofB] = await Promise.all([a.configMap('one'), b.configMap('one')]);
    const run = await started(a);
    await a.awaitCopy(ofA);
    await a.writes();

    await b.grantedFile();
    b.entry.host = b.config.host;
    a.config.tenants.push(b.entry);
    expect(await run.after(run.swap)).toMatchObject({ started: [`${b.name}/mirror`], stopped: [] });
    const { uid } = (await b.awaitCopy(ofB)).metadata;

    b.entry.brake = { count: 5 };
    expect(await run.after(run.write)).toMatchObject({ started: [`${b.name}/mirror`], stopped: [] });
    await b.awaitCopy(await b.configMap('two'));
    await b.writes();

    a.config.tenants.pop();
    expect(await run.after(run.swap)).toMatchObject({ started: [], stopped: [`${b.name}/mirror`] });
    expect(await a.writes()).toEqual(NO_WRITES);
    await world.virtual.delete(ofB);
    await a.awaitCopy(await a.configMap('two'));
    expect(await b.writes()).toEqual(NO_WRITES);
    expect((await b.copyOf(ofB)).metadata.uid).toBe(uid);
    expect((await run.fetch('/readyz')).status).toBe(200);
  });

  it('keeps the mirror running when only bundles change, and the objects of a bundle that is removed', async () => {
    const tenant = await newTenant(world);
    const { name } = tenant;
    const run = await started(tenant);
    const applied = async () => world.virtual.get('configmaps', name, 'base');
    const uids = new Set();
    for (const mode of ['one', 'two']) {
      tenant.entry.bundles = [
        { name: 'base', namespace: name, prune: true, source: { inline: [configMap('base', { data: { mode } })] } },
      ];
      await tenant.grantedFile();
      expect(await run.after(run.swap)).toMatchObject({ started: [`${name}/bundles`], stopped: [] });
      await expect.poll(applied).toMatchObject({ data: { mode } });
      uids.add((await applied()).metadata.uid);
    }
    tenant.entry.bundles = [];
    expect(await run.after(run.swap)).toMatchObject({ started: [], stopped: [`${name}/bundles`] });
    expect([...uids]).toEqual([(await applied()).metadata.uid]);
    expect((await tenant.writes()).virtual).toEqual(['create configmaps base', 'patch configmaps base']);
  });

  it('keeps the last good config while the file is invalid, and reloads on each SIGHUP', async () => {
    const tenant = await newTenant(world);
    const run = await started(tenant);
    const lastReload = async () =>
      /^vcsync_config_last_reload_successful\{.+\} (\d)$/m.exec((await run.fetch('/metrics')).text)?.[1];
    expect(await lastReload()).toBe('1');
    expect((await run.after(() => run.write('tenants: ['), 'is invalid')).msg).toContain('config.yaml:1: ');
    expect(await lastReload()).toBe('0');
    tenant.entry.toHost['widgets.example.test'] = {};
    expect((await run.after(run.swap, 'is invalid')).msg).toContain('widgets');
    await tenant.awaitCopy(await tenant.configMap('one'));

    delete tenant.entry.toHost['widgets.example.test'];
    expect(await run.after(run.swap)).toMatchObject({ started: [], stopped: [] });
    expect(await lastReload()).toBe('1');

    // This fault shows only once the tenant has been restarted.
    tenant.entry.gateway = {
      listen: '127.0.0.1:0',
      address: 'a:10250',
      certificate: 'absent',
      key: 'absent',
      ca: 'absent',
    };
    await run.after(run.swap, 'is stopped until the next reload');
    expect(await lastReload()).toBe('0');
    delete tenant.entry.gateway;
    await run.after(run.swap);
    expect(await lastReload()).toBe('1');
    for (let count = 0; count < 2; count++)
      expect(await run.after(() => run.child.kill('SIGHUP'))).toMatchObject({ reason: 'SIGHUP', started: [] });
    expect(await run.stop('SIGTERM')).toBe(0);
  });
});
