import { spawnSync } from 'node:child_process';
import { parse, parseAllDocuments } from 'yaml';
import { helmProgram } from '../bundle/programs.js';

export const NAMESPACE = 'tenants';

export const CHART = 'config/chart';

/** Real Helm, with these values. `output` is all that its user sees. */
export async function helmWith(values: object, ...args: string[]) {
  const { status, stdout, stderr } = spawnSync(await helmProgram(), [...args, '-f', '-'], {
    input: JSON.stringify(values),
    encoding: 'utf8',
  });
  return { status, stdout, output: stdout + stderr };
}

export const objectsIn = (manifests: string): any[] =>
  parseAllDocuments(manifests, { version: '1.1' })
    .map((document) => document.toJS())
    .filter(Boolean);

/** Real `helm template`. Throws Helm's own message where it refuses. */
export async function renderChart(chart: string, values: object, name = 'team-a', ...flags: string[]): Promise<any[]> {
  const args = ['template', name, chart, '--namespace', NAMESPACE, '--kube-version=1.34.0', ...flags];
  const { status, stdout, output } = await helmWith(values, ...args);
  if (status !== 0) throw new Error(output);
  return objectsIn(stdout);
}

export const render = async (values: object, name?: string, ...flags: string[]): Promise<any[]> =>
  renderChart(CHART, values, name, ...flags);

export const named = (objects: any[], kind: string, name: string): any =>
  objects.find((object) => object.kind === kind && object.metadata.name === name);

export const configIn = (objects: any[]): string => atob(named(objects, 'Secret', 'team-a-config').data['config.yaml']);

/** Each single right that these roles and bindings give to a ServiceAccount, as a line. */
export function rightsOf(objects: any[], account: string, home = NAMESPACE): string[] {
  const lines = objects
    .filter(({ subjects }) => subjects?.some(({ name, namespace }: any) => name === account && namespace === home))
    .flatMap(({ roleRef, metadata: { namespace } }) => {
      const role = named(
        objects.filter(({ metadata }) => metadata.namespace === namespace),
        roleRef.kind,
        roleRef.name,
      );
      return role.rules.flatMap(({ apiGroups, resources, verbs, resourceNames = [''] }: any) =>
        [apiGroups, resources, verbs, resourceNames].reduce(
          (heads: string[], words: string[]) => heads.flatMap((head) => words.map((word) => `${head} ${word}`)),
          [namespace ?? 'cluster'],
        ),
      );
    });
  return [...new Set<string>(lines)].sort();
}

/** The specs of the chart's Pods, CoreDNS included. */
export function podSpecsIn(objects: any[]): any[] {
  const bundled = parse(configIn(objects)).tenants[0].bundles.flatMap(({ source }: any) => objectsIn(source.inline));
  return [...objects, ...bundled].flatMap(({ spec }) => spec?.template?.spec ?? []);
}

/** An object that has one value under each of these names. */
export const each = (names: string, value: unknown) =>
  Object.fromEntries(names.split(' ').map((name) => [name, value]));
