import { describe, expect, it, onTestFinished } from 'vitest';
import { spawnVcsync } from '../support/program.js';
import { startProxy, type ProxiedRequest } from '../support/proxy.js';
import { always, newBundle } from './bundle.js';
import { claimTemplate, configMap, DELETES_CLAIMS, statefulSet } from './manifests.js';
import { useWorkloadCluster } from './sets.js';

const { world } = useWorkloadCluster();

const settings = (value: string) => configMap('settings', { a: value }, { metadata: { labels: { release: value } } });
const set = (spec: any) => statefulSet({ replicas: 1, ...DELETES_CLAIMS, ...spec });

const SCENARIOS = [
  { strategy: 'block', before: settings('1'), after: settings('2'), status: 3, steps: 1 },
  { strategy: 'ignore', before: settings('1'), after: settings('2'), steps: 2 },
  { strategy: 'recreate', before: settings('1'), after: settings('2'), steps: 4 },
  {
    strategy: 'orphan',
    consent: { allowPodRestart: true },
    before: set({}),
    after: set({ serviceName: 'other', volumeClaimTemplates: [claimTemplate('data', '2Gi')] }),
    steps: 7,
  },
  {
    strategy: 'create-first',
    consent: { allowEmptyVolumes: true },
    before: set({}),
    after: set({ podManagementPolicy: 'Parallel' }),
    steps: 5,
  },
];

type Scenario = (typeof SCENARIOS)[number];
type Kill = { at: number; when: 'before' | 'after' };

/** Runs the scenario, perhaps with a kill and a second run. Returns the end state, and the writes of the first run. */
async function play({ strategy, consent, before, after, status = 0 }: Scenario, kill?: Kill) {
  const bundle = await newBundle(world.cluster, world.sandbox);
  bundle.rules = always(strategy, consent);
  await bundle.apply([before], 0, '--wait');
  await world.cluster.patch(
    { ...before, metadata: { ...before.metadata, namespace: bundle.name } },
    { metadata: { labels: { team: 'x' } } },
  );
  const objects = async () => (await Promise.all(['cm', 'sts', 'pods', 'pvc'].map(bundle.list))).flat();
  const firstUids = (await objects()).map(({ metadata }) => metadata.uid);

  const proxy = await startProxy(world.cluster.plane);
  onTestFinished(async () => proxy.close());
  const isFatal = (request: ProxiedRequest) => request.write && proxy.requests({ write: true }).length === kill?.at;
  const die = async () => process.stop('SIGKILL');
  proxy.on(isFatal, kill?.when === 'before' ? { before: die, reset: true } : { after: die });
  const process = spawnVcsync(bundle.args([after], proxy.kubeconfig));
  const exit = await process.exited;
  if (exit === null) await bundle.apply([after], status);
  else expect(exit, process.output.stderr).toBe(status);
  await bundle.expectQuietRerun([after], status);

  const state = async () =>
    (await objects()).map(({ kind, metadata, data, spec }) => ({
      kind,
      name: metadata.name,
      isOriginal: firstUids.includes(metadata.uid),
      isGoing: metadata.deletionTimestamp !== undefined,
      owners: metadata.ownerReferences?.map(({ name }: any) => name),
      labels: [metadata.labels.team, metadata.labels.release],
      content: kind === 'Pod' ? spec.subdomain : (data ?? spec),
    }));
  return { state, wasKilled: exit === null, writes: proxy.requests({ write: true }).length };
}

describe('kill -9 before or after any write', () => {
  it.each(SCENARIOS)('of $strategy leads to the end state of a run that was left alone', async (scenario) => {
    const undisturbed = await play(scenario);
    expect(undisturbed.writes).toBeGreaterThanOrEqual(scenario.steps);

    const killed = [];
    // A race with a controller can add a write, and a run without that race outlives its last kill.
    for (let at = 1; at <= undisturbed.writes; at++) {
      killed.push(
        ...(await Promise.all((['before', 'after'] as const).map(async (when) => play(scenario, { at, when })))),
      );
    }
    expect(killed.filter(({ wasKilled }) => wasKilled).length).toBeGreaterThanOrEqual(2 * scenario.steps);
    const expected = await undisturbed.state();
    for (const { state } of killed) await expect.poll(state).toEqual(expected);
  });
});
