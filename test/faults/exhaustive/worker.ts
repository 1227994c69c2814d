// A stage that runs one case after another. Between two cases, its clusters are reset in etcd, without a restart.
import https from 'node:https';
import { json } from 'node:stream/consumers';
import { layoutOf } from '../layout.js';
import { SIDES, startStage, type Side } from '../stage.js';
import { admissionFlag } from './gateway-access.js';
import type { Scenario } from './scenario.js';

export type Worker = Awaited<ReturnType<typeof startWorker>>;

/** A watch cache would make each consistent list wait for it, and would be late after a reset. */
const SERVER_FLAGS = ['--watch-cache=false', '--enable-priority-and-fairness=false'];

export async function startWorker(traceFile: string) {
  const stage = await startStage(traceFile, layoutOf(false), undefined, (sandbox) => [
    ...SERVER_FLAGS,
    admissionFlag(sandbox),
  ]);
  const backUp = async () => Promise.all(SIDES.map(async (side) => stage[side].plane.backUp()));
  const resetTo = async (backups: typeof empty) =>
    Promise.all(SIDES.map(async (side, index) => stage[side].plane.resetTo(backups[index]!)));
  const agentOf = async (side: Side) => {
    const { plane } = stage[side];
    const { certPem, keyPem } = await plane.credentialsFor('admin', ['system:masters']);
    return new https.Agent({ keepAlive: true, ca: plane.caPem, cert: certPem, key: keyPem });
  };
  const agents = { host: await agentOf('host'), virtual: await agentOf('virtual') };
  const empty = await backUp();
  let installed: { scenario: Scenario; backups: typeof empty } | undefined;
  return {
    stage,
    /** The host's namespaces before any scenario. */
    namespaces: new Set<string>((await stage.host.list('namespaces')).map(({ metadata }) => metadata.name)),
    read: async (side: Side, path: string): Promise<any> =>
      new Promise((resolve, reject) => {
        const url = stage[side].plane.url + path;
        https.get(url, { agent: agents[side] }, (response) => resolve(json(response))).on('error', reject);
      }),
    async prepare(scenario: Scenario) {
      for (const side of SIDES) stage.proxies[side].clearRequests();
      if (installed?.scenario !== scenario) {
        await resetTo(empty);
        await scenario.install?.(stage);
        installed = { scenario, backups: await backUp() };
      } else await resetTo(installed.backups);
    },
    async stop() {
      for (const side of SIDES) agents[side].destroy();
      await stage.stop();
    },
  };
}
