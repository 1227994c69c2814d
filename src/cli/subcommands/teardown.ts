import { EXIT } from '../../runtime/exit-status.js';
import { checkConfig } from '../../runtime/setup/setup.js';
import { RegistrationStore } from '../../gateway/metrics/registration-store.js';
import { removeWebhook } from '../../gateway/webhook.js';
import { keyOf } from '../../kube/object.js';
import { podOwnerName } from '../../mirror/pod-owner/secret.js';
import { removeOurFinalizers, type RemainingObject } from '../../mirror/teardown.js';
import {
  planHostTeardown,
  tearDownHost,
  type HostTeardownPlan,
  type HostTeardownResult,
} from '../../release/cleanup-copies.js';
import { setupOptionsOf, type Io } from '../io.js';
import { printError, confirm, printable } from '../terminal.js';

export interface TeardownOptions {
  readonly config: string;
  readonly tenant: string;
  readonly deleteVolumes?: boolean;
  readonly hostOnly?: boolean;
  readonly yes?: boolean;
}

const lineOf =
  (verb: string) =>
  ({ resource, object, keptBecause }: RemainingObject): string =>
    `  ${verb} ${printable(`${resource.kind} ${keyOf(object.metadata)}${keptBecause ? `, because ${keptBecause}` : ''}`)}\n`;

export function describePlan({ tenant, toDelete, kept }: HostTeardownPlan): string {
  const lines = [...toDelete.map(lineOf('delete')), ...kept.map(lineOf('keep  '))];
  return `The copies of ${tenant.name} on the host:\n${lines.join('')}`;
}

/** `finalizersRemoved` counts the objects in the tenant's cluster from which our finalizer was removed. */
export function describeResult({ plan, notDeleted, podOwner }: HostTeardownResult, finalizersRemoved: number): string {
  const { tenant, toDelete, withData } = plan;
  const owner =
    podOwner === 'kept'
      ? `The Secret ${keyOf(podOwnerName(tenant))} is kept, because it may still own Pods. ` +
        'Run this again as a user who may list and delete Pods.\n'
      : '';
  const volumes =
    withData.length > 0 ? ` ${withData.length} that hold data are kept; --delete-volumes deletes them too.` : '';
  const total = `${toDelete.length - notDeleted.length} deleted, and ${finalizersRemoved} of the tenant's objects freed of our finalizer.${volumes}\n`;
  return [...notDeleted.map(lineOf('kept  ')), owner, total].join('');
}

/** Each step acts on what still exists, and the record is deleted after the copies, so a second run can finish. */
export async function teardownCommand(options: TeardownOptions, io: Io): Promise<number> {
  const { config, tenants } = await checkConfig(options.config, setupOptionsOf(io, options));
  for (const { tenant, host, virtual, ...setup } of tenants) {
    const { cluster } = (await host()).client;
    const syncSpecs = await setup.syncSpecs();
    const plan = await planHostTeardown(cluster, { tenant, syncSpecs, deletesData: options.deleteVolumes === true });
    io.stdout.write(describePlan(plan));
    if (!options.yes && !(await confirm(io, 'Stop any vcsync that serves this tenant first. Go on?'))) {
      printError(io, 'nothing was deleted; answer yes, or pass --yes, to go on');
      return EXIT.blocked;
    }
    const finalizersRemoved = options.hostOnly
      ? 0
      : await removeOurFinalizers(tenant, syncSpecs, (await virtual()).client.cluster);
    if (tenant.gateway && !options.hostOnly) await removeWebhook(tenant.name, (await virtual()).client.cluster);
    // An APIService that a former gateway left would block the deletion of namespaces, so this needs no `gateway`.
    if (!options.hostOnly) await new RegistrationStore((await virtual()).client.cluster, tenant.name).removeAll();
    const result = await tearDownHost(cluster, plan, { hasLease: config.leaderElection !== false });
    io.stdout.write(describeResult(result, finalizersRemoved));
  }
  return EXIT.done;
}
