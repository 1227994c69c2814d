import { expect } from 'vitest';
import { Release } from '../../src/release/release.js';
import { CHART } from '../chart/helm.js';
import { run } from '../node/programs.js';
import { programOf, type Installer } from '../replace/installers.js';
import type { Api } from '../support/api.js';
import { vcsync } from '../support/program.js';

/** A release of the chart in a namespace of the same name. No controller runs on this host, so it has no Pods. */
export async function installRelease(
  host: Api,
  name: string,
  values = {},
  helm: Installer = 'Helm 4',
  ...flags: string[]
) {
  const program = await programOf(helm);
  const user = `${name}-admin`;
  const kubeconfig = await host.plane.kubeconfigFor(user, { groups: ['system:masters'] });
  const where = ['-n', name, '--kubeconfig'];
  const workloads = async () => [...(await host.list('deployments', name)), ...(await host.list('statefulsets', name))];
  const release = {
    release: new Release(host.cluster, name, name),
    workloads,
    upgrade: async (next: object) =>
      run(
        [
          program,
          'upgrade',
          '--install',
          name,
          CHART,
          ...where,
          host.plane.kubeconfig,
          '--no-hooks',
          ...flags,
          '-f',
          '-',
        ],
        JSON.stringify(next),
      ),
    command: async (command: string, ...args: string[]) => vcsync([command, name, ...where, kubeconfig, ...args]),
    /** The writes of `command`. */
    writes: async () => host.plane.writes(user),
    /** By component. */
    replicas: async () =>
      Object.fromEntries(
        (await workloads()).map((one) => [one.metadata.name.slice(name.length + 1), one.spec.replicas]),
      ),
    /** Runs `vcsync wake`, and writes the status that the host's controllers would give the workloads. */
    async wake(meanwhile: () => Promise<unknown> = async () => Promise.resolve()) {
      const waking = release.command('wake');
      const marks = async () => (await workloads()).flatMap(({ metadata }) => Object.keys(metadata.annotations ?? {}));
      await expect.poll(marks).not.toContain('vcsync.io/awake-replicas');
      for (const workload of await workloads()) {
        const { replicas } = workload.spec;
        const counts = { replicas, readyReplicas: replicas, availableReplicas: replicas, updatedReplicas: replicas };
        await host.setStatus(workload, { ...counts, observedGeneration: workload.metadata.generation });
      }
      await meanwhile();
      expect(await waking).toMatchObject({ status: 0, stdout: `${name} is awake.\n` });
    },
  };
  await release.upgrade(values);
  return release;
}
