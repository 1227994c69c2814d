import { listReleases } from '../../commands/list.js';
import { connectToHost, type ReleaseFlags } from '../../release/release.js';
import type { ReleaseSummary } from '../../release/summary.js';
import { EXIT } from '../../runtime/exit-status.js';
import type { Io } from '../io.js';
import { Progress } from '../progress.js';
import type { OutputFormat } from '../report-text.js';
import { alignedColumns, jsonText, printable, printError, printWarnings } from '../terminal.js';

const HEADINGS = ['NAMESPACE', 'NAME', 'STATE', 'KUBERNETES', 'VCSYNC', 'BLOCKED', 'WARNINGS', 'FAILED BUNDLES'];

function stateOf({ ready, sleeping, syncer }: ReleaseSummary): string {
  return sleeping ? 'Sleeping' : ready ? 'Ready' : syncer ? 'NotReady' : 'Unknown';
}

function rowOf(summary: ReleaseSummary): string[] {
  const { namespace, name, kubernetesVersion = '-', vcsyncVersion = '-', problems } = summary;
  const counts = [problems?.blocked, problems?.warnings, problems?.failedBundles].map((count) => String(count ?? '?'));
  return [namespace, name, stateOf(summary), kubernetesVersion, vcsyncVersion, ...counts].map(printable);
}

function detailsOf({ namespace, name, sleeping, syncer, controlPlane, brake }: ReleaseSummary): string[] {
  const reasons = sleeping ? {} : { 'control plane': controlPlane?.reason, syncer: syncer?.reason };
  return Object.entries({ ...reasons, 'the brake is set': brake }).flatMap(([label, reason]) =>
    reason === undefined ? [] : printable(`${namespace}/${name}: ${label}: ${reason}`),
  );
}

function listText(releases: readonly ReleaseSummary[]): string {
  const details = releases.flatMap(detailsOf);
  const table = alignedColumns([HEADINGS, ...releases.map(rowOf)]);
  return [...table, ...(details.length > 0 ? ['', ...details] : []), ''].join('\n');
}

export async function listCommand(
  options: ReleaseFlags & { allNamespaces?: boolean; output?: OutputFormat },
  io: Io,
): Promise<number> {
  const host = await connectToHost(options, io);
  const namespace = options.allNamespaces ? undefined : (options.namespace ?? host.defaultNamespace);
  // The table has no endpoints, and finding one can take a list of all nodes.
  const withEndpoint = options.output === 'json';
  const list = await new Progress(io, 'Listing').during(listReleases(host, namespace, { withEndpoint }));
  if (options.output === 'json') io.stdout.write(jsonText(list));
  else if (list.releases.length > 0) io.stdout.write(listText(list.releases));
  else if (namespace === undefined) io.stdout.write('No releases were found.\n');
  else io.stdout.write(`The namespace ${printable(namespace)} has no releases. -A lists those of all namespaces.\n`);
  printWarnings(io, list.warnings);
  for (const release of list.releases)
    for (const error of release.errors) printError(io, `warning: ${release.namespace}/${release.name}: ${error}`);
  return EXIT.done;
}
