import { devNull } from 'node:os';
import { resolve } from 'node:path';
import type { BundleConfig } from '../../../config/bundle-schema.js';
import { redactedKey } from '../../../yaml/redacted-key.js';
import type { HelmConfig } from '../../../config/helm-schema.js';
import type { HelmCapabilities } from '../../../converge/record/runs.js';
import { stableJson } from '../../../json/text.js';
import { entries, type Json } from '../../../json/value.js';
import type { SourceFile } from '../../manifest/files.js';
import { withDependencies } from '../chart/dependencies.js';
import { outputOf, type SourceContext } from '../command.js';
import { causeLine, errorTextIn } from '../errors.js';
import { filesOfChart } from './chart-files.js';
import { readSmallYaml, YamlTooLargeError } from './small-yaml.js';
import type { SourceTree, TreeEntry } from '../tree.js';

/** Masking shorter values would hide parts of ordinary words. */
const MIN_MASKED_LENGTH = 4;
/** Linux limits one argument to 128 KiB, and a kind's full name has at most 400 bytes. */
const API_VERSIONS_PER_FLAG = 200;

/** Returns the forms in which Helm may print a value: plain, after `quote` or `b64enc`, or in exponent notation. */
function spellingsOf(value: string | number | bigint): string[] {
  const text = String(value);
  if (text.length < MIN_MASKED_LENGTH) return [];
  const printed =
    typeof value === 'string'
      ? JSON.stringify(value).slice(1, -1)
      : Number(value)
          .toExponential()
          .replace(/(?<=e[+-])\d$/, '0$&');
  return [text, printed, Buffer.from(text).toString('base64')];
}

function textsIn(value: Json): string[] {
  if (typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint') return spellingsOf(value);
  if (Array.isArray(value)) return value.flatMap(textsIn);
  // A typing mistake can join a value to its key, as in `{password:hunter2}`.
  return entries(value).flatMap(([key, item]) => [
    ...(redactedKey(key) === key ? [] : spellingsOf(key)),
    ...textsIn(item),
  ]);
}

/** Helm reads the value of a list flag as CSV. */
function listItem(text: string): string {
  return `"${text.replaceAll('"', '""')}"`;
}

/** Splits Helm's output into one file for each document, named after its template. Line 1 is Helm's comment. */
function byTemplate(output: string): SourceFile[] {
  return output.split(/^---\n(?=# Source: )/m).map((text) => ({
    name: `${/^# Source: (.*)/.exec(text)?.[1] ?? 'the chart'} (rendered)`,
    bytes: Buffer.from(text),
    isFromHelm: true,
  }));
}

/** The bundle's own `kubeVersion` replaces the cluster's, and its `apiVersions` add to the cluster's. */
function capabilityFlags(helm: HelmConfig, capabilities: HelmCapabilities | undefined): string[] {
  const kubeVersion = helm.kubeVersion ?? capabilities?.kubeVersion;
  const flags = kubeVersion === undefined ? [] : [`--kube-version=${kubeVersion}`];
  const apiVersions = [...(capabilities?.apiVersions ?? []), ...helm.apiVersions].map(listItem);
  for (let start = 0; start < apiVersions.length; start += API_VERSIONS_PER_FLAG)
    flags.push(`--api-versions=${apiVersions.slice(start, start + API_VERSIONS_PER_FLAG).join()}`);
  return flags;
}

/** Returns Helm's error with every given value masked. If the values cannot be read, only its position is shown. */
async function maskedError(
  error: string,
  tree: SourceTree,
  values: Json,
  valuesFiles: readonly TreeEntry[],
): Promise<string> {
  const secrets = new Set(textsIn(values));
  for (const file of valuesFiles) {
    try {
      for (const text of textsIn(await readSmallYaml(tree, file))) if (error.includes(text)) secrets.add(text);
    } catch (cause) {
      if (!(cause instanceof YamlTooLargeError)) throw cause;
      const position = /(?<=[\s(])[\w./-]+\/templates\/[\w./-]+(?::\d+)*/.exec(error)?.[0] ?? 'the chart';
      return `the error in ${position} is not shown, because the values in it cannot be masked: ${cause.message}`;
    }
  }
  return causeLine(error, [...secrets]);
}

/** Runs `helm template` on a chart in the tree, including its CRDs. Helm sees no cluster, plugin or repository. */
export async function renderChart(
  tree: SourceTree,
  entry: string,
  bundle: BundleConfig & { readonly helm: HelmConfig },
  context: SourceContext,
  capabilities: HelmCapabilities | undefined,
): Promise<SourceFile[]> {
  const { name, namespace, timeout, helm } = bundle;
  const chart = await tree.locate(entry);
  const valuesFiles: TreeEntry[] = [];
  for (const file of helm.valuesFiles) valuesFiles.push(await tree.locate(resolve(chart.realPath, file)));
  const chartFiles = await filesOfChart(tree, chart);
  await tree.checkOut([...chartFiles, ...valuesFiles]);
  const argsFor = (chartPath: string): string[] => [
    'template',
    helm.releaseName ?? name,
    chartPath,
    `--namespace=${namespace}`,
    '--include-crds',
    ...(capabilities?.isUpgrade ? ['--is-upgrade'] : []),
    ...[...valuesFiles.map(({ realPath }) => realPath), '-'].map((path) => `--values=${listItem(path)}`),
    ...capabilityFlags(helm, capabilities),
  ];
  const explain = async (stderr: string): Promise<string> => {
    const error = errorTextIn(stderr).replace(/Use --debug flag.*/g, '');
    return `helm template failed: ${await maskedError(tree.withoutRoot(error), tree, helm.values, valuesFiles)}`;
  };
  const env = { HOME: '/nonexistent', KUBECONFIG: devNull };
  const input = stableJson(helm.values);
  return withDependencies({ tree, chart, entries: chartFiles }, bundle, context, async (chartPath) => {
    const command = { program: 'helm', args: argsFor(chartPath), env, input, timeoutMs: timeout.ms, explain } as const;
    const first = byTemplate(await outputOf(command, context));
    if (context.isChartDeterministic) return first;
    // Only a second render shows which values are random. They may come from a dependency, or from `tpl` in a value.
    const second = byTemplate(await outputOf(command, context));
    return first.map((file, index) => {
      const secondRender = second[index]?.bytes;
      return secondRender && Buffer.compare(secondRender, file.bytes) !== 0 ? { ...file, secondRender } : file;
    });
  });
}
