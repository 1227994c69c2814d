import * as z from 'zod';
import { chartSchema, isOciRepository } from '../../config/chart-schema.js';
import { positiveDurationSchema } from '../../config/duration.js';
import { InputError } from '../../yaml/input-error.js';
import { dnsLabelSchema } from '../../config/schema-parts.js';
import { parseYaml } from '../../yaml/documents.js';
import { isObject, textAt, type Json, type JsonObject } from '../../json/value.js';
import type { TenantLocation } from '../config-flags.js';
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

/** The config names files for the credentials, so that it holds no secret. Notes which files the user must write. */
function credentialFiles(chart: ValuesKey, bundleName: string, isInUrl: boolean): JsonObject {
  const keys = [chart.at('username'), chart.at('password')];
  for (const key of keys) key.markHandled();
  const written = isInUrl ? chart.at('repo') : keys.findLast((key) => key.isSet);
  if (!written) return {};
  const [usernameFile, passwordFile] = [`credentials/${bundleName}/username`, `credentials/${bundleName}/password`];
  written.omit(`credentials are read from files; beside the config, write them to ${usernameFile} and ${passwordFile}`);
  return { usernameFile, passwordFile };
}

/** Returns the keys of a source that say where the chart is. A chart that no repository has must be put in a folder. */
function chartLocation(entry: ValuesKey, bundleName: string): JsonObject {
  const chart = entry.at('chart');
  const path = `charts/${bundleName}`;
  if (entry.at('bundle').isSet) {
    chart.markHandled();
    entry.at('bundle').omit(`a config cannot hold a chart's archive; decode it, and unpack its files into ${path}`);
    return { path };
  }
  const [name, repo, version] = ['name', 'repo', 'version'].map((key) => chart.at(key).text());
  // vcluster also accepts the whole URL of an OCI chart as its name.
  const isWholeUrl = repo === undefined && isOciRepository(name ?? '');
  const url = isWholeUrl ? name : repo;
  const location = { repository: url?.replace(/\/\/[^/]*@/, '//'), name: isWholeUrl ? undefined : name, version };
  const [issue] = chartSchema.safeParse(location).error?.issues ?? [];
  if (issue) {
    const key = issue.path[0] === 'repository' ? 'repo' : String(issue.path[0]);
    chart.omit(`its ${key} is missing or not valid; correct it, or unpack the chart's files into ${path}`);
    return { path };
  }
  if (chart.at('insecure').flag()) chart.at('insecure').omit("the server's certificate is always verified; set caFile");
  return { chart: { ...location, ...credentialFiles(chart, bundleName, location.repository !== url) } };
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
      ...chartLocation(entry, name),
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
