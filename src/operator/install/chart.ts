// The tenant's chart, which is shipped with the program.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { InputProblemCollector } from '../../bundle/manifest/input-problems.js';
import { manifestsIn } from '../../bundle/manifest/manifests.js';
import { findExecutable, type SourceContext } from '../../bundle/source/command.js';
import { render } from '../../bundle/source/render/render.js';
import { openSource, SourceError } from '../../bundle/source/source.js';
import { SourceTree } from '../../bundle/source/tree.js';
import { bundlesSchema, type BundleConfig } from '../../config/bundle-schema.js';
import { onlyDocument } from '../../config/load.js';
import type { HelmCapabilities } from '../../converge/record/runs.js';
import { isObject, type JsonObject } from '../../json/value.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { fetchGroups } from '../../kube/discovery/api-groups.js';
import { apiVersionOf, type KubeObject } from '../../kube/object.js';
import { readKubernetesVersion } from '../../release/kubernetes-version.js';
import type { Release } from '../../release/release.js';
import { readYamlFile } from '../../yaml/documents.js';
import { InputError } from '../../yaml/input-error.js';
import { FaultError } from '../fault.js';

/** The build puts every file into dist/, which is beside config/. */
const CHART_PATH = fileURLToPath(
  new URL(import.meta.url.endsWith('.ts') ? '../../../config/chart' : '../config/chart', import.meta.url),
);

export interface Chart {
  /** A digest of the chart's files. */
  readonly revision: string;
  readonly defaults: JsonObject;
  /** The values below those of every class. */
  readonly operatorValues: JsonObject;
}

export async function readValuesFile(file: string): Promise<JsonObject> {
  const value = onlyDocument(await readYamlFile(file))?.value ?? {};
  if (isObject(value)) return value;
  throw new InputError([{ position: { file }, message: "must be a map of the chart's values" }]);
}

function bundleOf({ namespace, name }: Pick<Release, 'namespace' | 'name'>, values: JsonObject): BundleConfig {
  const source = { path: CHART_PATH, helm: { values } };
  const [bundle] = bundlesSchema.parse([{ name, namespace, source, timeout: '1m' }]);
  return bundle as BundleConfig;
}

/** Throws if the chart or Helm is missing, because no Tenant could be installed then. */
export async function openChart(operatorValues: JsonObject, context: SourceContext): Promise<Chart> {
  if (!existsSync(CHART_PATH))
    throw new Error(`the tenant's chart is not at ${CHART_PATH}; copy config/chart of this version of vcsync there`);
  await findExecutable('helm', context.env).catch((cause: unknown) => {
    throw new Error('the operator renders the chart with helm, which is not on PATH; install Helm', { cause });
  });
  const revision = await openSource(bundleOf({ namespace: 'default', name: 'chart' }, {}), context).revision();
  return { revision, defaults: await readValuesFile(join(CHART_PATH, 'values.yaml')), operatorValues };
}

/** The chart needs no aggregated API, so one that is down must not stop a render, as it does for other charts. */
async function capabilitiesOf(host: Cluster): Promise<HelmCapabilities> {
  const [kubeVersion, groups] = await Promise.all([readKubernetesVersion(host), fetchGroups(host)]);
  const apiVersions = groups.flatMap(({ kinds = [], ...group }) => [
    apiVersionOf(group),
    ...kinds.map((kind) => `${apiVersionOf(group)}/${kind}`),
  ]);
  return { version: 1, kubeVersion, apiVersions };
}

/** Runs Helm once. The chart's hooks are left out, because the operator checks the config and cleans up by itself. */
export async function renderRelease(
  release: Release,
  values: JsonObject,
  { env, signal }: SourceContext,
): Promise<KubeObject[]> {
  const capabilities = await capabilitiesOf(release.host);
  const { tree, entry } = await SourceTree.open(CHART_PATH);
  const context = { env, signal, isChartDeterministic: true };
  const files = await render(tree, entry, bundleOf(release, values), context, capabilities).catch((error: unknown) => {
    throw error instanceof SourceError ? new FaultError('InvalidValues', error.message) : error;
  });
  const inputProblems = new InputProblemCollector(() => undefined);
  const manifests = files.flatMap((file) => manifestsIn(file, inputProblems));
  inputProblems.throwSummary();
  return manifests.map(({ object }) => object);
}
