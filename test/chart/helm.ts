import { spawnSync } from 'node:child_process';
import { parseAllDocuments } from 'yaml';
import { helmProgram } from '../bundle/programs.js';

export const NAMESPACE = 'tenants';

/** Real `helm template`. Throws Helm's own message where it refuses. */
export async function render(values: object, name = 'team-a', ...flags: string[]): Promise<any[]> {
  const args = [
    'template',
    name,
    'config/chart',
    '--namespace',
    NAMESPACE,
    '--kube-version=1.34.0',
    '-f',
    '-',
    ...flags,
  ];
  const { status, stdout, stderr } = spawnSync(await helmProgram(), args, {
    input: JSON.stringify(values),
    encoding: 'utf8',
  });
  if (status !== 0) throw new Error(stderr);
  return parseAllDocuments(stdout, { version: '1.1' })
    .map((document) => document.toJS())
    .filter(Boolean);
}

export const named = (objects: any[], kind: string, name: string): any =>
  objects.find((object) => object.kind === kind && object.metadata.name === name);

export const configIn = (objects: any[]): string => atob(named(objects, 'Secret', 'team-a-config').data['config.yaml']);

/** Each single right that these roles and bindings give to a ServiceAccount, as a line. */
export function rightsOf(objects: any[], account: string): string[] {
  const lines = objects
    .filter(({ subjects }) => subjects?.some(({ name, namespace }: any) => name === account && namespace === NAMESPACE))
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
