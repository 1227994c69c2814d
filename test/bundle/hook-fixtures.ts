import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import type { Api } from '../support/api.js';
import { objectOf } from './fixtures.js';
import { newKept, settings } from './kept.js';
import { pathWithRenderers } from './programs.js';
import { CHART_YAML, newRepository } from './source-fixtures.js';

export const POD_SPEC = { restartPolicy: 'Never', containers: [{ name: 'run', image: 'example.test/migrate:1' }] };

export function asHook(object: any, types: string, { weight, policy }: { weight?: number; policy?: string } = {}) {
  const annotations = {
    'helm.sh/hook': types,
    'helm.sh/hook-weight': weight?.toString(),
    'helm.sh/hook-delete-policy': policy,
  };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

export const job = (name: string, spec: object = {}) =>
  objectOf('batch/v1', 'Job', name, { spec: { template: { spec: POD_SPEC }, ...spec } });

/** Writes the status that the Job controller gives a Job that has ended. */
export async function endJob(api: Api, live: any, result: 'Complete' | 'Failed') {
  const now = new Date().toISOString().replace(/\.\d+/, '');
  const isComplete = result === 'Complete';
  const reason = isComplete ? 'CompletionsReached' : 'BackoffLimitExceeded';
  const conditions = [isComplete ? 'SuccessCriteriaMet' : 'FailureTarget', result].map((type) => ({
    type,
    status: 'True',
    reason,
  }));
  const counts = isComplete ? { succeeded: 1, completionTime: now } : { failed: 1 };
  await api.setStatus(live, { startTime: now, conditions, ...counts });
}

const templatesOf = (objects: Record<string, any>) =>
  Object.fromEntries(Object.entries(objects).map(([name, object]) => [`templates/${name}.yaml`, [object]]));

/** A bundle whose chart has these templates, and the ConfigMap `settings`, which shows a value and `.Release.IsUpgrade`. */
export async function newHookChart(world: Parameters<typeof newKept>[0], objects: Record<string, any>, files = {}) {
  const repository = newRepository({
    'Chart.yaml': CHART_YAML,
    ...templatesOf({ settings: settings('{{ .Values.release }} {{ .Release.IsUpgrade }}'), ...objects }),
    ...files,
  });
  const helm: any = { hooks: true, values: { release: 'a' } };
  const kept = await newKept(world, [], { source: { git: { url: repository.url }, helm } });
  kept.env.PATH = await pathWithRenderers();

  /** Ends each new Job as `results` says, and by default with success. `started` has the name of each one. */
  const jobs = { started: [] as string[], results: {} as Record<string, 'Failed' | undefined> };
  const [seen, ending] = [new Set<string>(), new AbortController()];
  const control = async () => {
    while (!ending.signal.aborted) {
      for (const live of await world.virtual.list('jobs', kept.name)) {
        const { uid, name } = live.metadata;
        if (!seen.has(uid)) jobs.started.push(name);
        seen.add(uid);
        const result = jobs.results[name] ?? 'Complete';
        if (!live.status?.conditions) await endJob(world.virtual, live, result);
        // The TTL controller.
        if (live.status?.conditions && live.spec.ttlSecondsAfterFinished === 0) await world.virtual.delete(live);
      }
      await sleep(50);
    }
  };
  const controlling = control();
  onTestFinished(async () => {
    ending.abort();
    await controlling;
  });
  return {
    ...kept,
    helm,
    jobs,
    change: (next: Record<string, any>) => repository.commit(templatesOf(next)),
    names: async (resource: string) =>
      (await world.virtual.list(resource, kept.name)).map(({ metadata }) => metadata.name as string),
    /** The messages of this bundle's Events on the Namespace `kube-system`, for a test whose hooks have unique names. */
    events: async (reason: string, text: string) =>
      (await world.virtual.list('events', 'default'))
        .filter((event) => event.reason === reason && event.message.includes(text))
        .map(({ message }) => message as string),
  };
}
