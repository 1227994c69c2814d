import { openTarget, optionsAsCaller, type TargetFlags } from '../../commands/target.js';
import { EXIT } from '../../runtime/exit-status.js';
import { checkConfig } from '../../runtime/setup/setup.js';
import type { TenantConfig } from '../../config/schema.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { tenantNamespaceFor } from '../../mirror/host-namespaces/names.js';
import { perNamespaceObjects } from '../../mirror/host-namespaces/placement.js';
import type { SyncSpec } from '../../mirror/mapping/sync-spec.js';
import { RecordStore } from '../../converge/record/store.js';
import { keyOf, nameOfKey, resourceName, type ObjectName } from '../../kube/object.js';
import { spellingsOf } from '../../mirror/kinds/resource-spellings.js';
import { recordName } from '../../mirror/mapping/names.js';
import { setupOptionsOf, type Io } from '../io.js';
import { objectOperands } from '../object-operands.js';
import { printError, printable } from '../terminal.js';

/** A hashed name cannot be reversed, so this reads the source's name from the copy's annotations. */
async function readSourceName(
  host: Cluster,
  tenant: TenantConfig,
  syncSpec: SyncSpec,
  { namespace = '', name }: ObjectName,
): Promise<ObjectName | undefined> {
  const { mapper, to } = syncSpec;
  const isPerNamespace = perNamespaceObjects(tenant, syncSpec) === 'copies';
  if (isPerNamespace && tenantNamespaceFor(tenant.hostNamespaces?.pattern ?? '', namespace) === undefined)
    return undefined;
  const copy = await host.get(to.resource, { namespace: isPerNamespace ? namespace : mapper.copyNamespace, name });
  return copy && mapper.sourceOf(copy);
}

export async function nameCommand(
  options: TargetFlags & { fromHost?: boolean },
  operands: string[],
  io: Io,
): Promise<number> {
  const parsed = objectOperands(operands, options.config, io);
  if (!parsed) return EXIT.badInput;
  const { releaseName, spelling, text } = parsed;
  const target = await openTarget(options, releaseName, setupOptionsOf(io, options));
  const { tenants } = await checkConfig(target.origin, optionsAsCaller(target));
  const given = nameOfKey(text);
  const print = (name: ObjectName, tenant: string): boolean =>
    io.stdout.write(`${printable(keyOf(name))}${tenants.length > 1 ? ` (${tenant})` : ''}\n`);
  let status: number = EXIT.badInput;
  let lacksNamespace = false;
  for (const { tenant, syncSpecs, host } of tenants) {
    const syncSpec = (await syncSpecs()).find(
      ({ id, kind }) =>
        id === resourceName(kind.resource) && spellingsOf(kind.resource).includes(spelling.toLowerCase()),
    );
    if (!syncSpec) continue;
    const { cluster } = (await host()).client;
    if (options.fromHost) {
      lacksNamespace ||= perNamespaceObjects(tenant, syncSpec) === 'copies' && given.namespace === undefined;
      const source = await readSourceName(cluster, tenant, syncSpec, given);
      if (source) print(source, tenant.name);
      status = source || status === EXIT.done ? EXIT.done : EXIT.failed;
    } else {
      const { mapper, to } = syncSpec;
      const source = {
        namespace: to.resource.namespaced ? (given.namespace ?? 'default') : undefined,
        name: given.name,
      };
      const record = new RecordStore(cluster, recordName(tenant));
      await record.load();
      const plain = mapper.copyOf(source);
      print({ ...plain, name: record.state.names[`${syncSpec.id}/${keyOf(source)}`] ?? plain.name }, tenant.name);
      status = EXIT.done;
    }
  }
  if (status === EXIT.failed && lacksNamespace) {
    printError(
      io,
      `with hostNamespaces, a copy is found by its host namespace too; write HOST-NAMESPACE/${given.name}`,
    );
    return EXIT.badInput;
  }
  if (status === EXIT.badInput)
    printError(io, `"${spelling}" is not mirrored to the host by this config; list it under toHost`);
  if (status === EXIT.failed) printError(io, `the host has no copy named ${given.name} of a tenant in this config`);
  return status;
}
