import { gunzipSync, gzipSync } from 'node:zlib';
import { expect, onTestFinished } from 'vitest';
import { setUp } from '../../src/runtime/setup/setup.js';
import { TenantBundles } from '../../src/bundle/controller/tenant-bundles.js';
import { systemClock, type Clock } from '../../src/queue/clock.js';
import { spawnVcsync, vcsync } from '../support/program.js';
import { newTenant } from '../support/world.js';
import { configMap, folderOf, type Input } from './fixtures.js';
import { newRepository } from './source-fixtures.js';

export const settings = (value: string, name = 'settings') => configMap(name, { data: { value } });

/** What `run` does for the first tenant's bundles, in this process and on any clock. */
async function keep(file: string, env: NodeJS.ProcessEnv, clock: Clock) {
  const [connections, ending] = [new AbortController(), new AbortController()];
  const { config, tenants } = await setUp(file, { env, signal: connections.signal });
  /** `runs` has each run that was logged, as `revision+asked succeeded`. */
  const told = { runs: [] as string[], errors: [] as string[], warnings: [] as string[] };
  const bundles = new TenantBundles({
    ...{ ...tenants[0]!, rules: config, mode: 'run', env, clock, signal: ending.signal },
    log: { info: ({ reasons, result }: any) => told.runs.push(`${reasons.join('+')} ${result}`) },
    observer: {
      converged: ({ outcome }) => told.warnings.push(...outcome.newProblems.map(({ message }) => message)),
      failed: (message) => told.errors.push(message),
      warned: (message) => told.warnings.push(message),
    },
  });
  const running = bundles.run();
  const stop = async () => {
    ending.abort();
    await running;
    connections.abort();
  };
  onTestFinished(stop);
  return { ...told, stop, ready: async () => expect.poll(() => bundles.isReady).toBe(true) };
}

/** A tenant with one bundle, `base`, from a git repository and with a cache of its own. */
export async function newKept(world: Parameters<typeof newTenant>[0], input: Input, options: object = {}) {
  const tenant = await newTenant(world);
  const { url, first, commit } = newRepository({ 'all.yaml': input });
  const env = { PATH: process.env.PATH, HOME: folderOf({}) };
  const source = { git: { url, ref: 'main' } };
  const bundle: any = { name: 'base', source, namespace: tenant.name, pollInterval: '200ms', prune: true, ...options };
  Object.assign(tenant.entry, { toHost: {}, bundles: [bundle] });
  tenant.command = async (command, ...args) => vcsync([command, '-c', await tenant.grantedFile(), ...args], { env });
  const about = async (command: string, ...args: string[]) =>
    tenant.command(command, '--tenant', tenant.name, '--bundle', 'base', ...args);
  const get = async (name = 'settings', resource = 'configmaps') => world.virtual.get(resource, tenant.name, name);
  const recordName = `vcsync.tenant.${tenant.name}.bundle.base`;
  const secret = async () => world.host.get('secrets', tenant.name, recordName);
  const record = async () =>
    JSON.parse(gunzipSync(Buffer.from((await secret()).data['record.json.gz'], 'base64')).toString());
  const history = async (): Promise<any[]> => (await record()).runs.history;
  const begin = async (clock = systemClock) => keep(await tenant.grantedFile(), env, clock);
  return {
    ...tenant,
    ...{ bundle, url, first, env, about, recordName, record, history, get, begin },
    commit: (next: Input) => commit({ 'all.yaml': next }),
    /** The writes in the tenant's cluster since the last look, without the Events that report a failure or a correction. */
    objectWrites: async () => (await tenant.writes()).virtual.filter((write) => !/^(create|patch) events /.test(write)),
    value: async (name?: string) => (await get(name))?.data.value,
    /** What is stored, newest first, as `2 revision+asked succeeded`. */
    runs: async () =>
      (await history()).map(({ number, reasons, result }) => `${number} ${reasons.join('+')} ${result}`),
    editRecord: async (edit: (state: any) => void) => {
      const state = await record();
      edit(state);
      const data = { 'record.json.gz': gzipSync(JSON.stringify(state)).toString('base64') };
      await world.host.patch(await secret(), { data });
    },
    /** Resolves once every bundle has been looked at. */
    keep: async (clock?: Clock) => {
      const keeping = await begin(clock);
      await keeping.ready();
      return keeping;
    },
    /** The same, with the built program. */
    serve: async (file?: string) => {
      const process = spawnVcsync(['run', '-c', file ?? (await tenant.grantedFile())], env);
      await expect.poll(async () => (await process.fetch('/readyz')).status).toBe(200);
      return process;
    },
  };
}
