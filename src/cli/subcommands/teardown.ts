import { recordNamesOf } from '../../commands/bundle-record.js';
import { EXIT } from '../../runtime/exit-status.js';
import { checkConfig } from '../../runtime/setup/setup.js';
import { RECORD_TYPE, SECRETS } from '../../converge/record/store.js';
import { RegistrationStore } from '../../gateway/metrics/registration-store.js';
import { findReservations } from '../../gateway/reservations.js';
import { removeWebhook } from '../../gateway/webhook.js';
import { keyOf } from '../../kube/object.js';
import { recordName } from '../../mirror/mapping/names.js';
import { podOwnerName } from '../../mirror/pod-owner/secret.js';
import { LEASES } from '../../mirror/resources.js';
import {
  deleteCopies,
  deleteIfPresent,
  deletePodOwner,
  findCopies,
  removeOurFinalizers,
  type RemainingObject,
} from '../../mirror/teardown.js';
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

/** Every step follows from what is still there, and the record goes after the copies, so running it again finishes the job. */
export async function teardownCommand(options: TeardownOptions, io: Io): Promise<number> {
  const { config, tenants } = await checkConfig(options.config, setupOptionsOf(io, options));
  for (const { tenant, host, virtual, ...setup } of tenants) {
    const { cluster } = (await host()).client;
    const syncSpecs = await setup.syncSpecs();
    const copies = [
      ...(await findCopies(tenant, syncSpecs, cluster)),
      ...(await findReservations(tenant, syncSpecs, cluster)),
    ];
    const withData = copies.filter(({ holdsData }) => holdsData && !options.deleteVolumes);
    const kept = copies.filter((copy) => withData.includes(copy) || copy.keptBecause !== undefined);
    const doomed = copies.filter((copy) => !kept.includes(copy) && !copy.object.metadata.deletionTimestamp);
    io.stdout.write(
      [
        `The copies of ${tenant.name} on the host:\n`,
        ...doomed.map(lineOf('delete')),
        ...kept.map(lineOf('keep  ')),
      ].join(''),
    );
    if (!options.yes && !(await confirm(io, 'Stop any vcsync that serves this tenant first. Go on?'))) {
      printError(io, 'nothing was deleted; answer yes, or pass --yes, to go on');
      return EXIT.blocked;
    }
    const released = options.hostOnly
      ? 0
      : await removeOurFinalizers(tenant, syncSpecs, (await virtual()).client.cluster);
    if (tenant.gateway && !options.hostOnly) await removeWebhook(tenant.name, (await virtual()).client.cluster);
    // An APIService that a former gateway left would block the deletion of namespaces, so this needs no `gateway`.
    if (!options.hostOnly) await new RegistrationStore((await virtual()).client.cluster, tenant.name).removeAll();
    const notDeleted = await deleteCopies(tenant, cluster, doomed);
    io.stdout.write(notDeleted.map(lineOf('kept  ')).join(''));
    const lease = config.leaderElection && (await cluster.get(LEASES, recordName(tenant)));
    if (lease) await deleteIfPresent(cluster, LEASES, lease);
    for (const name of recordNamesOf(tenant)) {
      const record = await cluster.get(SECRETS, { namespace: tenant.hostNamespace, name });
      if (record?.type === RECORD_TYPE) await deleteIfPresent(cluster, SECRETS, record);
    }
    if ((await deletePodOwner(tenant, cluster)) === 'kept') {
      io.stdout.write(
        `The Secret ${keyOf(podOwnerName(tenant))} is kept, because it may still own Pods. ` +
          'Run this again as a user who may list and delete Pods.\n',
      );
    }
    const volumes =
      withData.length > 0 ? ` ${withData.length} that hold data are kept; --delete-volumes deletes them too.` : '';
    io.stdout.write(
      `${doomed.length - notDeleted.length} deleted, and ${released} of the tenant's objects freed of our finalizer.${volumes}\n`,
    );
  }
  return EXIT.done;
}
