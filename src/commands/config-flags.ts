import { isAbsolute, relative } from 'node:path';
import { InputError } from '../yaml/input-error.js';
import { dnsLabelSchema } from '../config/schema-parts.js';

/** The flags of a command that writes a config. */
export interface TenantLocationFlags {
  readonly tenant: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly hostKubeconfig?: string;
  readonly hostContext?: string;
  readonly hostNamespace?: string;
}

type ClusterKeys = Readonly<Partial<Record<'kubeconfig' | 'context', string>>>;

/** The tenant's name and the locations of its two clusters, for a new config. */
export interface TenantLocation {
  readonly name: string;
  readonly hostNamespace: string;
  readonly virtual: ClusterKeys;
  readonly host: ClusterKeys;
}

/** Makes paths relative to `folder`, where the config will be written. Throws an `InputError` that names the flag. */
export function tenantLocationOf(flags: TenantLocationFlags, folder: string): TenantLocation {
  const { tenant: name, hostNamespace = name, kubeconfig, context, hostKubeconfig, hostContext } = flags;
  const labels = Object.entries({ '--tenant': name, '--host-namespace': flags.hostNamespace }).flatMap(
    ([flag, value]) =>
      (dnsLabelSchema.optional().safeParse(value).error?.issues ?? []).map(({ message }) => ({ flag, message })),
  );
  const empty = Object.entries({
    '--kubeconfig': kubeconfig,
    '--context': context,
    '--host-kubeconfig': hostKubeconfig,
    '--host-context': hostContext,
  }).flatMap(([flag, value]) => (value === '' ? [{ flag, message: 'must not be empty' }] : []));
  const problems = [...labels, ...empty].map(({ flag, message }) => ({ position: { file: flag }, message }));
  if (problems.length > 0) throw new InputError(problems);

  const keysOf = (stem: string, path: string | undefined, chosen: string | undefined): ClusterKeys => {
    if (path === undefined) return chosen === undefined ? { kubeconfig: `${stem}.kubeconfig` } : { context: chosen };
    return { kubeconfig: isAbsolute(path) || path.startsWith('~/') ? path : relative(folder, path), context: chosen };
  };
  return {
    name,
    hostNamespace,
    virtual: keysOf(name, kubeconfig, context),
    host: keysOf('host', hostKubeconfig, hostContext),
  };
}
