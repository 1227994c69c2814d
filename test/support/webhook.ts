import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { createServingCertificate } from '../../src/pki/in-memory-authority.js';
import type { Api } from './api.js';

/** A JSON patch, a denial, or nothing. */
export type Ruling = { patch: object[] } | { deny: string; code?: number } | undefined;

export interface WebhookOptions {
  resources: string[];
  operations?: ('CREATE' | 'UPDATE' | 'DELETE')[];
  /** Gets the `request` of the AdmissionReview. It sees every user's requests, so it must pick its own. */
  rule: (request: any) => Ruling;
}

/** A real mutating webhook on loopback. It is in force when this resolves, and is removed when the test ends. */
export async function startWebhook(api: Api, { resources, operations = ['CREATE', 'UPDATE'], rule }: WebhookOptions) {
  const name = `hook-${randomBytes(4).toString('hex')}`;
  const { certPem, keyPem, caPem } = await createServingCertificate();
  const server = createServer({ cert: certPem, key: keyPem }, (incoming, outgoing) => {
    void json(incoming).then((review: any) => {
      const { request } = review;
      const ruling: Ruling =
        request.kind.kind !== 'PodTemplate' ? rule(request) : request.name === name ? { deny: name } : undefined;
      const response = {
        uid: request.uid,
        allowed: !(ruling && 'deny' in ruling),
        ...(ruling && 'deny' in ruling && { status: { message: ruling.deny, code: ruling.code } }),
        ...(ruling &&
          'patch' in ruling && {
            patchType: 'JSONPatch',
            patch: Buffer.from(JSON.stringify(ruling.patch)).toString('base64'),
          }),
      };
      outgoing
        .setHeader('content-type', 'application/json')
        .end(JSON.stringify({ ...review, request: undefined, response }));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const every = { apiGroups: ['*'], apiVersions: ['*'] };
  const configuration = await api.create({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name },
    webhooks: [
      {
        name: `${name}.example.test`,
        clientConfig: {
          url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
          caBundle: Buffer.from(caPem).toString('base64'),
        },
        rules: [
          { ...every, operations, resources },
          { ...every, operations: ['CREATE'], resources: ['podtemplates'] },
        ],
        sideEffects: 'None',
        admissionReviewVersions: ['v1'],
      },
    ],
  });
  // The server takes a moment to act on its configuration. A dry run of a kind that no test uses shows when it has.
  const templates = await api.discovery.resource('podtemplates');
  const canary = { apiVersion: 'v1', kind: 'PodTemplate', metadata: { name, namespace: 'default' } };
  const isInForce = async () =>
    api.cluster.create(templates, canary, { dryRun: true }).then(
      () => false,
      (error: unknown) => String(error).includes('denied'),
    );
  await expect.poll(isInForce).toBe(true);
  let removal: Promise<void> | undefined;
  const remove = async () =>
    (removal ??= (async () => {
      await api.delete(configuration);
      while (await isInForce()) await new Promise((resolve) => setTimeout(resolve, 20));
      server.close().closeAllConnections();
    })());
  onTestFinished(remove);
  return { remove };
}
