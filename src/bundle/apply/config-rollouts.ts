import { createDigestFunction } from '../../compare/field-digests.js';
import type { Outcome } from '../../converge/outcome.js';
import { currentNameOf } from '../../converge/record/record.js';
import { SECRETS } from '../../converge/record/store.js';
import { targetKey } from '../../converge/target.js';
import { formatPath, mapValuesAt, parsePath, valuesAt, type FieldPath } from '../../json/path.js';
import { stableJson } from '../../json/text.js';
import { at, objectAt, textAt, withValueAt, type Json } from '../../json/value.js';
import { secret } from '../../kinds/config-data.js';
import { POD_REFERENCES } from '../../kinds/pod-references.js';
import { resourceName, type KubeObject } from '../../kube/object.js';
import type { BundleRun } from '../bundle.js';
import type { DependencyGraph } from './dependency-graph.js';
import { configuredIgnoredFields } from './ignore-rules.js';
import { isCreateOnly } from '../ownership-marks.js';
import type { ResolvedManifest } from './resolve-manifests.js';
import type { RunResults } from './results.js';

// Both annotations are a stored format.

/** This annotation is in the Pod template. It changes only when the Pods must be rolled. */
const CONFIG_DIGEST_ANNOTATION = 'vcsync.io/config-digest';
/**
 * This annotation is on the workload, so changing it rolls no Pod. It lists the content that the Pods were started
 * with, as `configmaps/NAME=DIGEST,…`.
 */
const CONFIG_SEEN_PATH = ['metadata', 'annotations', 'vcsync.io/config-seen'];

/** The path of the Pod template, for each kind whose controller acts on a changed template. */
const POD_TEMPLATE_PATHS = new Map([
  ['deployments.apps', ['spec', 'template']],
  ['statefulsets.apps', ['spec', 'template']],
  ['daemonsets.apps', ['spec', 'template']],
  ['cronjobs.batch', ['spec', 'jobTemplate', 'spec', 'template']],
]);

/** The paths in a Pod template that name a ConfigMap or a Secret whose data the containers read. */
const CONFIG_REFERENCES = POD_REFERENCES.filter(({ isReadByContainers }) => isReadByContainers).map(({ path, to }) => ({
  path: parsePath(`spec.${path}`),
  plural: to === 'Secret' ? 'secrets' : 'configmaps',
}));

/** Returns the sorted record keys of the ConfigMaps and Secrets that a Pod template refers to. */
function configKeysUsedBy(template: Json | undefined, namespace: string | undefined): string[] {
  const keys = CONFIG_REFERENCES.flatMap(({ path, plural }) =>
    valuesAt(template, path)
      .filter((name) => typeof name === 'string')
      .map((name) => targetKey({ group: '', plural }, { namespace, name })),
  );
  return [...new Set(keys)].sort();
}

const isContent = ([top]: FieldPath): boolean => top === 'data' || top === 'binaryData';

function changesContent({ change, differences }: Outcome): boolean {
  if (change?.action === 'create' || change?.action === 'replace') return true;
  return change !== undefined && differences.some(({ path }) => isContent(path));
}

/**
 * Starts a rolling update of a workload when a ConfigMap or Secret of the bundle that it uses has changed. The digests
 * of the content are stored on the workload, in the same patch as the template, so a crash cannot lose a rollout.
 */
export class ConfigRollouts {
  private readonly annotations = new Map<ResolvedManifest, { at: string[]; text: string | undefined }[]>();

  constructor(
    private readonly run: BundleRun,
    private readonly graph: DependencyGraph,
    private readonly results: RunResults,
  ) {}

  /** Reads the live workload and computes its annotations, once for each run. Call it after the earlier stages. */
  async prepare(manifest: ResolvedManifest): Promise<void> {
    const { bundle, context, limit } = this.run;
    const { resource, name, object } = manifest;
    const templatePath = POD_TEMPLATE_PATHS.get(resourceName(resource));
    const used = templatePath ? configKeysUsedBy(at(object, ...templatePath), name.namespace) : [];
    if (!templatePath || used.length === 0 || this.annotations.has(manifest)) return;
    const liveName = { ...name, name: currentNameOf(context.record.state, manifest) };
    const live = await limit(async () => bundle.client.cluster.get(resource, liveName));
    const configs = (bundle.rollOnConfigChange === false ? [] : used)
      .flatMap((one) => this.graph.manifest(one) ?? [])
      .filter((config) => !isCreateOnly(config.object));
    const states = configs.map((config) => this.stateOf(config, live));
    const seen = states.map(({ entry }) => entry).join(',') || undefined;
    const digestPath = [...templatePath, 'metadata', 'annotations', CONFIG_DIGEST_ANNOTATION];
    const needsRollout = !live || states.some(({ isNew }) => isNew);
    this.annotations.set(manifest, [
      { at: CONFIG_SEEN_PATH, text: seen },
      { at: digestPath, text: needsRollout ? seen && createDigestFunction()(seen) : textAt(live, ...digestPath) },
    ]);
  }

  /** Returns the object with the annotations that `prepare` computed. */
  withAnnotations(manifest: ResolvedManifest, object: KubeObject): KubeObject {
    return (this.annotations.get(manifest) ?? []).reduce((rest, one) => withValueAt(rest, one.at, one.text), object);
  }

  /** Returns the config's entry for the workload's annotation, and whether its content is new to the Pods. */
  private stateOf(config: ResolvedManifest, workload: KubeObject | undefined): { entry: string; isNew: boolean } {
    const key = config.resource.plural === SECRETS.plural ? this.run.context.record.state.digestKey : undefined;
    const digest = createDigestFunction(key);
    const ignored = configuredIgnoredFields(this.run.bundle.ignoreRules, config).filter(isContent);
    // Digests can be compared only if they used the same key and ignored the same fields. The prefix identifies both.
    const digestScheme =
      key === undefined && ignored.length === 0 ? '' : `${digest(['key', ...ignored.map(formatPath)].join())}.`;
    const prefix = `${config.resource.plural}/${config.name.name}=${digestScheme}`;
    const entryOf = (object: KubeObject): string => {
      const applied = ignored.reduce<Json>(
        (rest, path) => mapValuesAt(rest, path, () => undefined),
        secret.toStoredForm?.(object) ?? object,
      );
      return prefix + digest(stableJson([objectAt(applied, 'data'), objectAt(applied, 'binaryData')]));
    };
    const seen = textAt(workload, ...CONFIG_SEEN_PATH)
      ?.split(',')
      .find((entry) => entry.startsWith(prefix) && !entry.includes('.', prefix.length));
    const outcome = this.results.successOf(config);
    if (!outcome || outcome.problems.some(({ state }) => state === 'ignored'))
      return { entry: seen ?? entryOf(this.results.live(config) ?? config.object), isNew: false };
    const entry = entryOf(config.object);
    return { entry, isNew: seen === undefined ? changesContent(outcome) : seen !== entry };
  }
}
