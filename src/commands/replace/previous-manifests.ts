import { gunzipSync } from 'node:zlib';
import { InputProblemCollector } from '../../bundle/manifest/input-problems.js';
import { readManifests } from '../../bundle/manifest/read-manifests.js';
import { SECRETS } from '../../converge/record/store.js';
import { tryParseJson } from '../../json/text.js';
import { isObject, textAt, type Json } from '../../json/value.js';
import { helmReleaseOf, LAST_APPLIED_ANNOTATION, type HelmRelease } from '../../kinds/installers.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { hasCode } from '../../kube/errors.js';
import { groupOf, keyOf, type KubeObject } from '../../kube/object.js';

const MAX_RELEASE_BYTES = 64 * 2 ** 20;

/** Helm stores a release as JSON, compressed and then encoded once more than a Secret needs. */
function manifestTextOf(secret: KubeObject): string | undefined {
  const packed = Buffer.from(Buffer.from(textAt(secret, 'data', 'release') ?? '', 'base64').toString(), 'base64');
  try {
    return textAt(tryParseJson(gunzipSync(packed, { maxOutputLength: MAX_RELEASE_BYTES }).toString()), 'manifest');
  } catch {
    return undefined;
  }
}

const isManifest = (value: Json | undefined): value is KubeObject => isObject(value) && isObject(value.metadata);

/** Finds the manifest that Helm or kubectl applied last. It tells a field that was removed from a server default. */
export class PreviousManifests {
  private readonly releases = new Map<string, Promise<KubeObject[]>>();

  constructor(
    private readonly cluster: Cluster,
    private readonly warn: (message: string) => void,
    private readonly signal: AbortSignal,
  ) {}

  async of(live: KubeObject): Promise<KubeObject | undefined> {
    const release = helmReleaseOf(live);
    if (!release) {
      const applied = tryParseJson(textAt(live.metadata.annotations, LAST_APPLIED_ANNOTATION) ?? '');
      return isManifest(applied) ? applied : undefined;
    }
    const objects = this.releases.get(keyOf(release)) ?? this.read(release);
    this.releases.set(keyOf(release), objects);
    const { name, namespace } = live.metadata;
    return (await objects).find(
      ({ apiVersion, kind, metadata }) =>
        kind === live.kind &&
        groupOf(apiVersion) === groupOf(live.apiVersion) &&
        metadata.name === name &&
        (namespace === undefined || (textAt(metadata, 'namespace') || release.namespace) === namespace),
    );
  }

  private async read(release: HelmRelease): Promise<KubeObject[]> {
    const text = (await this.deployedRevisionsOf(release)).map(manifestTextOf).at(-1);
    if (text === undefined) {
      this.warn(
        `no deployed revision of the Helm release ${keyOf(release)} can be read, so a replacement may keep fields that the chart no longer has`,
      );
      return [];
    }
    // Helm has accepted these manifests, and the user cannot edit them, so their problems are not reported.
    const problems = new InputProblemCollector(() => undefined);
    const manifests = await readManifests([{ name: keyOf(release), bytes: Buffer.from(text) }], problems, this.signal);
    return manifests.map(({ object }) => object);
  }

  /** The newest comes last. */
  private async deployedRevisionsOf({ namespace, name }: HelmRelease): Promise<KubeObject[]> {
    // Both come from annotations, which can hold any text.
    if (![namespace, name].every((text) => /^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$/.test(text))) return [];
    const revisionOf = ({ metadata }: KubeObject): number => Number(textAt(metadata.labels, 'version'));
    try {
      const labelSelector = `owner=helm,status=deployed,name=${name}`;
      const secrets = await this.cluster.list(SECRETS, { namespace, labelSelector });
      return secrets.sort((a, b) => revisionOf(a) - revisionOf(b));
    } catch (error) {
      if (hasCode(error, 403)) return [];
      throw error;
    }
  }
}
