import * as z from 'zod';
import { positiveDurationSchema } from '../../config/duration.js';
import { InputError } from '../../yaml/input-error.js';
import { dnsLabelSchema } from '../../config/schema-parts.js';
import { parseYaml } from '../../yaml/documents.js';
import { isObject, textAt, type Json, type JsonObject } from '../../json/value.js';
import type { TenantLocation } from '../config-flags.js';
import { shellWord } from '../shell-word.js';
import type { ValuesKey } from './values.js';

const BUILT_IN_NAMESPACES = ['default', 'kube-system', 'kube-public', 'kube-node-lease'];

/** The bundle adopts objects, because vcluster has created them already, without our ownership labels. */
export function bundleOf(name: string, source: JsonObject, namespace?: string): JsonObject {
  return { name, namespace, adopt: 'always', prune: true, source };
}

/** Renders a template that uses only the release's name and namespace. Any other template is omitted. */
function rendered(template: ValuesKey, { name, hostNamespace }: TenantLocation): string | undefined {
  const text = template
    .text()
    ?.replace(/\{\{\s*\.Release\.(Name|Namespace)\s*\}\}/g, (_, part) => (part === 'Name' ? name : hostNamespace));
  if (!text?.includes('{{')) return text;
  template.omit(
    'it uses more of Helm than .Release.Name and .Release.Namespace; move it into a chart, and add a bundle with source.helm',
  );
  return undefined;
}

export function manifestBundles(side: ValuesKey, location: TenantLocation, namespace?: string): JsonObject[] {
  const texts = { manifests: side.at('manifests').text(), template: rendered(side.at('manifestsTemplate'), location) };
  return Object.entries(texts).flatMap(([name, inline]) =>
    inline?.trim() ? [bundleOf(name, { inline }, namespace)] : [],
  );
}

function valuesIn(text: string): Json | undefined {
  try {
    return parseYaml(text, 'values')[0]?.value ?? {};
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}

const valuesSchema = z.string().refine((text) => isObject(valuesIn(text)), { error: 'must be the YAML of a map' });

/** Notes how to download the chart, with credentials removed, and returns the folder that it will be in. */
function omitChart(entry: ValuesKey, folder: string): string {
  const [name = 'CHART', written, version] = ['name', 'repo', 'version'].map((key) => entry.at('chart', key).text());
  if (entry.at('bundle').isSet) {
    entry.at('chart').markHandled();
    entry
      .at('bundle')
      .omit(`a chart is read from a folder or from git; decode it, and unpack its files into ${folder}`);
    return folder;
  }
  const repo = written?.replace(/\/\/[^/]*@/, '//');
  const chart = repo?.startsWith('oci://')
    ? [`${repo.replace(/\/$/, '')}/${name}`]
    : [name, ...(repo ? ['--repo', repo] : [])];
  const command = [
    'helm',
    'pull',
    ...chart,
    ...(version ? ['--version', version] : []),
    '--untar',
    '--untardir',
    folder,
  ];
  entry
    .at('chart')
    .omit(`a chart is read from a folder or from git; beside the config, run: ${command.map(shellWord).join(' ')}`);
  return `${folder}/${name.split('/').at(-1) ?? name}`;
}

/** Returns one bundle for each Helm release, after a bundle that creates their namespaces. */
export function chartBundles(helm: ValuesKey): JsonObject[] {
  const taken = new Set(['manifests', 'template', 'namespaces']);
  const bundles = helm.items().flatMap((entry) => {
    const releaseName = entry.at('release', 'name').text() ?? entry.at('chart', 'name').text() ?? '';
    if (!/^[a-z0-9](?:[-a-z0-9.]{0,51}[a-z0-9])?$/.test(releaseName)) {
      entry.omit('it has no valid release name; set release.name');
      return [];
    }
    const stem = releaseName.replaceAll('.', '-');
    let name = stem;
    for (let count = 2; taken.has(name); count++) name = `${stem}-${count}`;
    taken.add(name);
    const values = entry.at('values').text(valuesSchema);
    const source = {
      path: omitChart(entry, `charts/${name}`),
      helm: { releaseName, values: values === undefined ? undefined : valuesIn(values) },
    };
    const namespace = entry.at('release', 'namespace').text(dnsLabelSchema);
    return [{ ...bundleOf(name, source, namespace), timeout: entry.at('timeout').text(positiveDurationSchema) }];
  });
  const inline = [...new Set(bundles.map((bundle) => textAt(bundle, 'namespace') ?? 'default'))]
    .filter((name) => !BUILT_IN_NAMESPACES.includes(name))
    .map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }));
  return [...(inline.length > 0 ? [{ ...bundleOf('namespaces', { inline }), prune: false }] : []), ...bundles];
}
