import { forgetTarget, setEntry } from '../../converge/record/record.js';
import type { RecordStore } from '../../converge/record/store.js';
import type { ClusterClient } from '../../converge/cluster-client.js';
import { splitTargetKey } from '../../converge/target.js';
import { UnknownResourceError } from '../../kube/discovery/discovery.js';
import { apiVersionOf, nameOfKey, resourceName, type Resource } from '../../kube/object.js';
import type { InventoryObject } from '../bundle.js';
import { hasKeepPolicy } from '../ownership-marks.js';
import type { ResolvedManifest } from './resolve-manifests.js';

/** Adds the manifests to the stored inventory. Call it before any create, so that a crash leaves no unknown object. */
export async function addToInventory(record: RecordStore, manifests: readonly ResolvedManifest[]): Promise<void> {
  await record.update(({ inventory }) => {
    for (const { key, resource, object } of manifests) {
      // Store the keep policy here too, because a create-only or blocked object never gets the annotation.
      const keep = hasKeepPolicy(object) || undefined;
      inventory[key] = { apiVersion: apiVersionOf(resource), kind: resource.kind, keep };
    }
  });
}

export async function removeFromInventory(record: RecordStore, keys: readonly string[]): Promise<void> {
  if (keys.length === 0) return;
  await record.update((draft) => {
    for (const key of keys) {
      setEntry(draft.inventory, key, undefined);
      forgetTarget(draft, key);
    }
  });
}

/** Returns undefined if the cluster says that it does not serve the resource. Other errors are thrown. */
export async function ifServed(lookUp: Promise<Resource>): Promise<Resource | undefined> {
  try {
    return await lookUp;
  } catch (error) {
    if (error instanceof UnknownResourceError) return undefined;
    throw error;
  }
}

/** Finds a resource by its full name, in the version that the cluster prefers. */
export async function findServedResource({ discovery }: ClusterClient, name: string): Promise<Resource | undefined> {
  const found = await ifServed(discovery.resource(name));
  return found && resourceName(found) === name ? found : undefined;
}

/** Resolves a key of the inventory. Returns undefined if the kind is no longer served, and so has no objects. */
export async function inventoryObjectAt(
  client: ClusterClient,
  record: RecordStore,
  key: string,
): Promise<InventoryObject | undefined> {
  const { resource: plural, objectKey } = splitTargetKey(key);
  const { apiVersion = '', kind = '' } = record.state.inventory[key] ?? {};
  const asApplied = await ifServed(client.discovery.kind(apiVersion, kind));
  const resource =
    asApplied && resourceName(asApplied) === plural ? asApplied : await findServedResource(client, plural);
  const name = nameOfKey(objectKey);
  return resource?.namespaced === (name.namespace !== undefined) ? { key, resource, name } : undefined;
}
