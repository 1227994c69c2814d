import { EXIT } from '../../runtime/exit-status.js';
import { checkConfig } from '../../runtime/setup/setup.js';
import { RecordStore } from '../../converge/record/store.js';
import { keyOf, nameOfKey, resourceName, type ObjectName } from '../../kube/object.js';
import { spellingsOf } from '../../mirror/kinds/resource-spellings.js';
import { recordName } from '../../mirror/mapping/names.js';
import { setupOptionsOf, type Io } from '../io.js';
import { printError, printable } from '../terminal.js';

export async function nameCommand(
  options: { config: string; tenant?: string; fromHost?: boolean },
  [spelling = '', text = '']: string[],
  io: Io,
): Promise<number> {
  const { tenants } = await checkConfig(options.config, setupOptionsOf(io, options));
  const given = nameOfKey(text);
  const print = (name: ObjectName, tenant: string): boolean =>
    io.stdout.write(`${printable(keyOf(name))}${tenants.length > 1 ? ` (${tenant})` : ''}\n`);
  let status: number = EXIT.badInput;
  for (const { tenant, syncSpecs, host } of tenants) {
    const syncSpec = (await syncSpecs()).find(
      ({ id, kind }) =>
        id === resourceName(kind.resource) && spellingsOf(kind.resource).includes(spelling.toLowerCase()),
    );
    if (!syncSpec) continue;
    const { cluster } = (await host()).client;
    const {
      mapper,
      to: { resource },
    } = syncSpec;
    if (options.fromHost) {
      // A hashed name cannot be reversed, so read the source's name from the copy's annotations.
      const copy = await cluster.get(resource, { namespace: mapper.copyNamespace, name: given.name });
      const source = copy && mapper.sourceOf(copy);
      if (source) print(source, tenant.name);
      status = source || status === EXIT.done ? EXIT.done : EXIT.failed;
    } else {
      const source = { namespace: resource.namespaced ? (given.namespace ?? 'default') : undefined, name: given.name };
      const record = new RecordStore(cluster, recordName(tenant));
      await record.load();
      const plain = mapper.copyOf(source);
      print({ ...plain, name: record.state.names[`${syncSpec.id}/${keyOf(source)}`] ?? plain.name }, tenant.name);
      status = EXIT.done;
    }
  }
  if (status === EXIT.badInput)
    printError(io, `"${spelling}" is not mirrored to the host by this config; list it under toHost`);
  if (status === EXIT.failed) printError(io, `the host has no copy named ${given.name} of a tenant in this config`);
  return status;
}
