import { findSchemaViolations } from '../../compare/schema-violations.js';
import { normalize } from '../../compare/normalize.js';
import type { Shape } from '../../compare/shape.js';
import { formatKeyPath } from '../../json/key-path.js';
import type { Problem } from '../../converge/record/record.js';
import { ClusterClient } from '../../converge/cluster-client.js';
import { problem } from '../../converge/decide/problems.js';
import { hasCode } from '../../kube/errors.js';
import { apiVersionOf, resourceName, type KubeObject } from '../../kube/object.js';
import type { BundleRun } from '../bundle.js';
import { ifServed } from './inventory.js';
import type { ResolvedManifest } from './resolve-manifests.js';
import { poll } from './waiting.js';

/** How long the server may take to act on a CRD that it has accepted. */
const CRD_TIMEOUT_MS = { served: 30_000, schema: 3_000 };

/** A client that takes one kind's schema from a given CRD, which is only planned or is newer than the published one. */
export class ClientWithCrdSchema extends ClusterClient {
  constructor(
    { cluster }: ClusterClient,
    private readonly shape: Shape,
  ) {
    super(cluster);
  }

  override async shapeOf(): Promise<Shape> {
    return Promise.resolve(this.shape);
  }
}

export async function isServed(
  { bundle: { client }, limit }: BundleRun,
  { resource }: ResolvedManifest,
): Promise<boolean> {
  return (
    (await limit(async () => ifServed(client.discovery.kind(apiVersionOf(resource), resource.kind)))) !== undefined
  );
}

/** Waits until the API server uses a CRD that was just written. With the old schema, it would drop new fields. */
export async function waitForCrd(run: BundleRun, manifest: ResolvedManifest, schemaHasChanged: boolean): Promise<void> {
  await poll(run, CRD_TIMEOUT_MS.served, async () => isServed(run, manifest), Boolean);
  if (!schemaHasChanged) return;
  const object = normalize(manifest.object, manifest.shape) as KubeObject;
  const passes = async (): Promise<boolean> =>
    run.bundle.client.cluster.create(manifest.resource, object, { dryRun: true, fieldValidation: 'Strict' }).then(
      () => true,
      (error: unknown) => !hasCode(error, 400, 404, 422),
    );
  await poll(run, CRD_TIMEOUT_MS.schema, async () => run.limit(passes), Boolean);
}

/**
 * Says why a custom resource does not fit the CRD in the cluster. That CRD differs from the bundle's if its update was
 * blocked.
 */
export async function crdMismatchOf(
  run: BundleRun,
  manifest: ResolvedManifest,
  client: ClusterClient,
): Promise<Problem | undefined> {
  const prefix = `the CRD ${resourceName(manifest.resource)} is not as in the manifests`;
  if (!(await isServed(run, manifest)))
    return problem(
      'refused',
      '',
      ['kind'],
      `${prefix}, and ${apiVersionOf(manifest.resource)} ${manifest.resource.kind} is not served`,
    );
  const shape = await client.shapeOf(manifest.resource);
  const fields = findSchemaViolations(normalize(manifest.object, manifest.shape), shape).map(({ path }) =>
    formatKeyPath(path),
  );
  return fields.length > 0
    ? problem('refused', '', fields, `${prefix}, and does not take ${fields.join(', ')}`)
    : undefined;
}
