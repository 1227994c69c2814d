import { startWebhook } from '../support/webhook.js';
import { useClusters } from '../support/world.js';
import { newBundle, type Bundle } from './bundle.js';

/** An API server with no controllers. */
export function usePlainCluster() {
  const world = useClusters({ cluster: {} });

  async function installed(rules: any, ...manifests: any[]) {
    const bundle = await newBundle(world.cluster, world.sandbox);
    bundle.rules = rules;
    await bundle.apply(manifests);
    await bundle.requests();
    return bundle;
  }

  /** A webhook for the objects of one bundle, less its record. */
  async function denying(
    bundle: Bundle,
    resource: string,
    operation: 'CREATE' | 'UPDATE' | 'DELETE',
    code: number,
    when = (_: any) => true,
  ) {
    return startWebhook(world.cluster, {
      resources: [resource],
      operations: [operation],
      rule: (request) =>
        request.namespace === bundle.name && when(request) ? { deny: 'not on my watch', code } : undefined,
    });
  }

  return { world, installed, denying };
}

export const actionsOf = ({ changes }: any) =>
  Object.fromEntries(changes.map(({ source, action, strategy }: any) => [source.name, strategy ?? action]));
export const REPLACED = ['delete configmaps c', 'create configmaps c'];
