import { describe, expect, it } from 'vitest';
import { startWebhook } from '../support/webhook.js';
import { newTenant, NO_WRITES, useClusters } from '../support/world.js';

const world = useClusters({ host: {}, virtual: {} });
const base64 = (text: string) => Buffer.from(text).toString('base64');

describe('a restart', () => {
  it('sends no write after kill -9, for a class with empty parameters too', async () => {
    const tenant = await newTenant(world);
    const efs = await tenant.storageClass('efs', { parameters: { gid: '', uid: '', provisioningMode: 'efs-ap' } });
    await tenant.storageClass('bare', { parameters: {} });
    await tenant.configMap('settings', { data: { cpu: '1000m' }, immutable: true });
    await tenant.secret('login', { stringData: { password: 'hunter2' } });
    await (await tenant.run()).stop('SIGKILL');
    expect((await tenant.copyOf(efs)).parameters).toEqual({ gid: '', uid: '', provisioningMode: 'efs-ap' });
    await tenant.writes();

    expect(await (await tenant.run()).stop('SIGTERM')).toBe(0);
    expect(await tenant.writes()).toEqual(NO_WRITES);
  });

  it('sends no write though a webhook rewrote, added and removed fields, and a label edit stays a plain patch', async () => {
    const tenant = await newTenant(world);
    tenant.config.replaceRules = [{ match: {}, strategy: 'recreate' }];
    await startWebhook(world.host, {
      resources: ['storageclasses', 'configmaps'],
      operations: ['CREATE'],
      rule: ({ kind }) => {
        const map = kind.kind === 'StorageClass' ? '/parameters' : '/data';
        return {
          patch: [
            { op: 'replace', path: `${map}/gid`, value: '1000' },
            { op: 'add', path: `${map}/injected`, value: 'yes' },
            { op: 'remove', path: `${map}/uid` },
          ],
        };
      },
    });
    const efs = await tenant.storageClass('efs', { parameters: { gid: '', uid: '' } });
    await tenant.configMap('settings', { data: { gid: '', uid: '' } });
    await (await tenant.run()).stop('SIGKILL');
    const copy = await tenant.copyOf(efs);
    expect(copy.parameters).toEqual({ gid: '1000', injected: 'yes' });
    await tenant.writes();

    await tenant.run();
    expect(await tenant.writes()).toEqual(NO_WRITES);

    await world.virtual.patch(efs, { metadata: { labels: { tier: 'gold' } } });
    await expect.poll(async () => (await tenant.copyOf(efs)).metadata.labels.tier).toBe('gold');
    expect(await tenant.writes()).toEqual({ host: [`patch storageclasses ${copy.metadata.name}`], virtual: [] });
    expect(await tenant.copyOf(efs)).toMatchObject({
      metadata: { uid: copy.metadata.uid },
      parameters: copy.parameters,
    });
  });

  it('brings over the edits, removals, deletes and creates that the tenant made meanwhile', async () => {
    const tenant = await newTenant(world);
    const metadata = { labels: { old: 'x' }, annotations: { note: 'one' } };
    const edited = await Promise.all(
      Array.from({ length: 20 }, async (_, i) => tenant.configMap(`c${i}`, { metadata, data: { a: '1', b: '2' } })),
    );
    const secret = await tenant.secret('login', { stringData: { password: 'one', token: 'gone' } });
    const deleted = await tenant.storageClass('deleted');
    await (await tenant.run()).stop('SIGKILL');

    const edit = { metadata: { labels: { old: null }, annotations: { note: 'two' } }, data: { a: 'new', b: null } };
    await Promise.all(edited.map(async (object) => world.virtual.patch(object, edit)));
    await world.virtual.patch(secret, { data: { password: base64('two'), token: null } });
    await world.virtual.delete(deleted);
    const created = await tenant.storageClass('created');
    await tenant.run();

    const copies = await tenant.copies('configmaps');
    expect(copies.map(({ data, metadata }) => [data, metadata.labels.old, metadata.annotations.note])).toEqual(
      Array(20).fill([{ a: 'new' }, undefined, 'two']),
    );
    expect((await tenant.copyOf(secret)).data).toEqual({ password: base64('two') });
    expect((await tenant.copies('sc')).map(({ metadata }) => metadata.annotations['vcsync.io/name'])).toEqual([
      created.metadata.name,
    ]);
    await tenant.expectQuietRestart();
  });

  it('undoes the edits, removals, additions and deletes that were made on the host meanwhile', async () => {
    const tenant = await newTenant(world);
    const settings = await tenant.configMap('settings', {
      metadata: { labels: { app: 'web' } },
      data: { a: '1', b: '2' },
    });
    const secret = await tenant.secret('login', { stringData: { password: 'one' } });
    await tenant.sync();
    await world.host.patch(
      await tenant.copyOf(settings),
      { metadata: { labels: { app: null } }, data: { a: 'x', b: null, c: 'extra' } },
      'meddler',
    );
    await world.host.delete(await tenant.copyOf(secret));

    const { changes } = await tenant.sync();
    expect(changes.map(({ action, fields }: any) => [action, fields])).toEqual([
      ['patch', ['data.a', 'data.b', 'data.c', 'metadata.labels.app']],
      ['create', []],
    ]);
    expect(await tenant.copyOf(settings)).toMatchObject({ metadata: { labels: { app: 'web' } } });
    expect((await tenant.copyOf(settings)).data).toEqual({ a: '1', b: '2' });
    expect((await tenant.copyOf(secret)).data).toEqual(secret.data);
    expect(await world.virtual.read(secret)).toEqual(secret);
    expect(await world.virtual.events(settings)).toMatchObject([
      { reason: 'DriftReverted', message: expect.stringContaining('meddler') },
    ]);
    await tenant.expectQuietRestart();
  });
});

describe('a write', () => {
  it('is all that a new object costs, and carries odd keys, binary data and any Unicode intact', async () => {
    const tenant = await newTenant(world);
    await tenant.run();
    await tenant.writes();
    const odd = (value: string) =>
      JSON.parse(
        `{"__proto__":"${value}","constructor":"${value}","hasOwnProperty":"${value}","toString":"${value}","0":"${value}"}`,
      );
    const text = 'é\u0000\u007f\u0085\u2028\ufeff\uffff😀"\\\r\n';
    const bytes = Buffer.from(Array.from({ length: 256 }, (_, i) => i)).toString('base64');
    const source = await tenant.configMap('odd', {
      metadata: { labels: { constructor: 'x' } },
      data: { ...odd('a'), text },
      binaryData: { bytes },
    });

    const copy = await tenant.awaitCopy(source);
    expect(Object.entries(copy.data)).toEqual(Object.entries(source.data));
    expect(Object.keys(copy.data)).toContain('__proto__');
    expect([copy.data.text, copy.binaryData, copy.metadata.labels.constructor]).toEqual([text, { bytes }, 'x']);
    expect(await tenant.writes()).toEqual({ host: [`create configmaps ${copy.metadata.name}`], virtual: [] });

    for (const data of [odd('b'), JSON.parse('{"__proto__":null,"constructor":null}'), odd('c')]) {
      const edited = await world.virtual.patch(source, { data });
      await expect
        .poll(async () => Object.entries((await tenant.copyOf(source)).data))
        .toEqual(Object.entries(edited.data));
    }
  });

  it('carries only the fields that changed', async () => {
    const tenant = await newTenant(world);
    const source = await tenant.configMap('settings', {
      metadata: { labels: { app: 'web' } },
      data: { a: '1', b: '2', c: '3' },
    });
    await tenant.sync();
    await world.virtual.patch(source, { data: { a: 'new', c: null } });
    await tenant.sync();
    expect((await world.host.plane.writes(tenant.name)).at(-1)?.body).toEqual({
      data: { a: 'new', c: null },
      metadata: { resourceVersion: expect.any(String), annotations: { 'vcsync.io/wanted': expect.any(String) } },
    });
  });
});
