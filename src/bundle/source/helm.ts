import { devNull } from 'node:os';
import { resolve } from 'node:path';
import type { BundleConfig } from '../../config/bundle-schema.js';
import type { HelmConfig } from '../../config/source-schema.js';
import { parseYaml } from '../../config/yaml.js';
import { stableJson } from '../../json/text.js';
import { entries, type Json } from '../../json/value.js';
import type { SourceFile } from '../files.js';
import { outputOf, type SourceContext } from './command.js';
import { causeLine } from './errors.js';
import type { Tree } from './tree.js';

/** Masking shorter values would blot out parts of ordinary words. */
const MIN_MASKED_LENGTH = 4;

/** As it is, and as a template's `quote` and `b64enc` or Go's printing of a large number would give it. */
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
  return (Array.isArray(value) ? value : entries(value).map(([, item]) => item)).flatMap(textsIn);
}

/** Helm reads the value of a list flag as CSV. */
function listItem(text: string): string {
  return `"${text.replaceAll('"', '""')}"`;
}

/** One file for each document, named after its template. Lines count from Helm's own comment. */
function byTemplate(output: string): SourceFile[] {
  return output.split(/^---\n(?=# Source: )/m).map((text) => ({
    name: `${/^# Source: (.*)/.exec(text)?.[1] ?? 'the chart'} (rendered)`,
    bytes: Buffer.from(text),
  }));
}

/** `helm template` of a chart in the tree, with its CRDs. It sees no cluster, plugin or repository. */
export async function renderChart(
  tree: Tree,
  entry: string,
  { name, namespace, timeout, helm }: BundleConfig & { readonly helm: HelmConfig },
  context: SourceContext,
): Promise<SourceFile[]> {
  const chart = await tree.locate(entry);
  // Helm follows any symlink, so each is checked first.
  await tree.read(entry, 'reachable');
  const valuesPaths = await Promise.all(helm.valuesFiles.map(async (file) => tree.locate(resolve(chart, file))));
  const valuesFiles = (await Promise.all(valuesPaths.map(async (path) => tree.read(path, 'all')))).flat();
  const fromFiles = valuesFiles.flatMap((file) => parseYaml(file.bytes, file.name)).map(({ value }) => value);
  const secrets = textsIn([helm.values, ...fromFiles]);
  const args = [
    ...['template', helm.releaseName ?? name, chart, `--namespace=${namespace}`, '--include-crds', '--skip-tests'],
    ...[...valuesPaths, '-'].map((path) => `--values=${listItem(path)}`),
    ...helm.apiVersions.map((version) => `--api-versions=${listItem(version)}`),
    ...(helm.kubeVersion === undefined ? [] : [`--kube-version=${helm.kubeVersion}`]),
  ];
  const explain = (stderr: string): string => {
    const error = stderr.slice(Math.max(0, stderr.search(/^Error: /m))).replace(/^Error: |Use --debug flag.*/g, '');
    return `helm template failed: ${causeLine(tree.shorten(error), secrets)}`;
  };
  const env = { HOME: '/nonexistent', KUBECONFIG: devNull };
  const input = stableJson(helm.values);
  return byTemplate(await outputOf({ program: 'helm', args, env, input, timeoutMs: timeout.ms, explain }, context));
}
