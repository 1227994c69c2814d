import { isIP } from 'node:net';
import { equal, type JsonObject } from '../json/value.js';
import type { Cluster } from '../kube/client/cluster.js';
import { hasCode } from '../kube/errors.js';
import { apiVersionOf, type Resource } from '../kube/object.js';
import { deleteIfPresent } from '../mirror/teardown.js';
import { ADMISSION_PATH } from './admission.js';
import type { GatewayOptions } from './options.js';

const WEBHOOKS: Resource = {
  group: 'admissionregistration.k8s.io',
  version: 'v1',
  namespaced: false,
  kind: 'MutatingWebhookConfiguration',
  plural: 'mutatingwebhookconfigurations',
};

export const webhookNameOf = (tenant: string): string => `vcsync-${tenant}`;

/** Sets every field that the API server would default, so that the stored webhook equals this one. */
function webhookOf({ gateway }: GatewayOptions, ca: string): JsonObject {
  const { host, port } = gateway.address;
  return {
    name: 'services.vcsync.io',
    clientConfig: {
      url: `https://${isIP(host) === 6 ? `[${host}]` : host}:${port}${ADMISSION_PATH}`,
      caBundle: Buffer.from(ca).toString('base64'),
    },
    rules: [
      {
        operations: ['CREATE', 'UPDATE'],
        apiGroups: [''],
        apiVersions: ['v1'],
        resources: ['services'],
        scope: 'Namespaced',
      },
    ],
    // An update that leaves the spec alone allocates nothing, and must not wait for a gateway that is down.
    matchConditions: [{ name: 'spec-changes', expression: 'oldObject == null || object.spec != oldObject.spec' }],
    // If the gateway is down, Services are created without it, after this timeout.
    failurePolicy: 'Ignore',
    timeoutSeconds: 5,
    sideEffects: 'NoneOnDryRun',
    admissionReviewVersions: ['v1'],
    reinvocationPolicy: 'Never',
    matchPolicy: 'Equivalent',
    namespaceSelector: {},
    objectSelector: {},
  };
}

/** Registers the Service webhook in the tenant's cluster. It writes only if the stored configuration differs. */
export async function registerWebhook(options: GatewayOptions, ca: string): Promise<void> {
  const { cluster } = options.virtual.client;
  const metadata = { name: webhookNameOf(options.tenant.name) };
  const webhooks = [webhookOf(options, ca)];
  const live = await cluster.get(WEBHOOKS, metadata);
  if (live && equal(live.webhooks, webhooks)) return;
  try {
    if (live) await cluster.update(WEBHOOKS, { ...live, webhooks });
    else
      await cluster.create(WEBHOOKS, { apiVersion: apiVersionOf(WEBHOOKS), kind: WEBHOOKS.kind, metadata, webhooks });
  } catch (error) {
    // Another replica was faster.
    if (!hasCode(error, 409)) throw error;
  }
  options.log.info(`registered the webhook ${metadata.name}`);
}

export async function removeWebhook(tenant: string, cluster: Cluster): Promise<void> {
  const live = await cluster.get(WEBHOOKS, { name: webhookNameOf(tenant) });
  if (live) await deleteIfPresent(cluster, WEBHOOKS, live);
}
