import { createSnapshot } from '../../commands/snapshot/create.js';
import { openSnapshotContext, withRepository } from '../../commands/snapshot/open.js';
import { loadReleaseState } from '../../commands/snapshot/release-state.js';
import type { RestorePlan } from '../../commands/snapshot/restore-plan.js';
import { restoreSnapshot } from '../../commands/snapshot/restore.js';
import { summaryOf, type SnapshotSummary } from '../../commands/snapshot/summary.js';
import { keyOf } from '../../kube/object.js';
import { hostLoadingOptions, openRelease, Release, type ReleaseFlags } from '../../release/release.js';
import type { SnapshotContext } from '../../release/snapshot/context.js';
import { READ_ONLY_PURPOSE } from '../../release/snapshot/jobs/delete.js';
import { EXIT } from '../../runtime/exit-status.js';
import { formatYaml } from '../../yaml/format.js';
import { badFlag } from '../../yaml/input-error.js';
import type { Io } from '../io.js';
import type { OutputFormat } from '../report-text.js';
import { restorePlanText } from '../restore-text.js';
import { alignedColumns, confirm, jsonText, printable, printError, printWarnings } from '../terminal.js';
import { waitingOf } from '../waiting.js';

type Action = 'create' | 'list' | 'restore' | 'values';

export interface SnapshotFlags extends ReleaseFlags {
  readonly repository: string;
  readonly timeout: string;
  readonly output: OutputFormat;
  readonly quiesce?: boolean;
  readonly keep?: string;
  readonly skipIfAsleep?: boolean;
  readonly id?: string;
  readonly takeTraffic?: boolean;
  readonly skipVolume?: readonly string[];
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

const READ_ONLY = { initialize: false, purpose: READ_ONLY_PURPOSE };

/** The flags that only some actions take. */
const ACTIONS_OF_FLAGS: readonly (readonly [keyof SnapshotFlags, string, readonly Action[]])[] = [
  ['quiesce', '--quiesce', ['create']],
  ['keep', '--keep', ['create']],
  ['skipIfAsleep', '--skip-if-asleep', ['create']],
  ['id', '--id', ['restore', 'values']],
  ['takeTraffic', '--take-traffic', ['restore']],
  ['skipVolume', '--skip-volume', ['restore']],
  ['dryRun', '--dry-run', ['restore']],
];

function checkFlags(action: Action, flags: SnapshotFlags): void {
  for (const [key, flag, actions] of ACTIONS_OF_FLAGS)
    if (flags[key] !== undefined && !actions.includes(action))
      throw badFlag(flag, `is only for snapshot ${actions.join(' and ')}`);
  if (!/^(?=.{1,253}$)[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/.test(flags.repository))
    throw badFlag(
      '--repository',
      "must be the name of a Secret; put the repository's URL into its key RESTIC_REPOSITORY",
    );
  if (flags.keep !== undefined && !/^[1-9]\d{0,5}$/.test(flags.keep))
    throw badFlag('--keep', 'must be a whole number from 1 to 999999');
  if ((action === 'restore' || action === 'values') && !/^(latest|[0-9a-f]{16})$/.test(flags.id ?? ''))
    throw badFlag('--id', 'must be latest, or one of the IDs that vcsync snapshot list prints');
}

function sizeText(bytes: number): string {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${units[power] ?? ''}`;
}

async function create(context: SnapshotContext, flags: SnapshotFlags, io: Io): Promise<number> {
  const keep = flags.keep === undefined ? undefined : Number(flags.keep);
  const result = await createSnapshot(context, { quiesce: flags.quiesce === true, keep });
  if (result.is === 'asleep') {
    printError(io, `no snapshot was taken, because ${context.release.name} is asleep; wake it first`);
    return flags.skipIfAsleep ? EXIT.done : EXIT.blocked;
  }
  const summary = summaryOf(result.manifest);
  const { id, bytes, addedBytes, unreadVolumes } = summary;
  const text = `Stored the snapshot ${id}. It holds ${sizeText(bytes)}, and the repository grew by ${sizeText(addedBytes)}.\n`;
  io.stdout.write(flags.output === 'json' ? jsonText(summary) : text);
  const unread = unreadVolumes.map((claim) => `the snapshot lacks files of the PVC ${keyOf(claim)}: ${claim.reason}`);
  printWarnings(io, unread);
  for (const error of result.errors) printError(io, `the snapshot is complete, but ${error}`);
  return result.errors.length > 0 ? EXIT.pending : EXIT.done;
}

function listText(snapshots: readonly SnapshotSummary[]): string {
  const rows = snapshots.map(({ id, createdAt, kubernetesVersion, quiesced, volumes, unreadVolumes, bytes }) =>
    [id, createdAt, kubernetesVersion, quiesced ? 'yes' : 'no', volumes.length, unreadVolumes.length, sizeText(bytes)]
      .map(String)
      .map(printable),
  );
  const headings = ['ID', 'CREATED', 'KUBERNETES', 'QUIESCED', 'VOLUMES', 'UNREAD VOLUMES', 'SIZE'];
  return `${alignedColumns([headings, ...rows]).join('\n')}\n`;
}

async function list(context: SnapshotContext, flags: SnapshotFlags, io: Io): Promise<number> {
  const manifests = await withRepository(context, READ_ONLY, async (repository) => repository.list());
  const snapshots = manifests.map(summaryOf);
  if (flags.output === 'json') io.stdout.write(jsonText({ snapshots }));
  else if (snapshots.length > 0) io.stdout.write(listText(snapshots));
  else io.stdout.write(`The repository has no snapshot of ${keyOf(context.release)}.\n`);
  return EXIT.done;
}

async function values(context: SnapshotContext, { id = '', output }: SnapshotFlags, io: Io): Promise<number> {
  const { values: stored } = await withRepository(context, READ_ONLY, async (repository) =>
    loadReleaseState(repository, await repository.find(id)),
  );
  if (!stored)
    throw new Error('the snapshot holds no values, because neither Helm nor the operator installed its release');
  if (stored.from === 'tenant')
    io.stderr.write('The operator installed this release. This is the spec of its Tenant.\n');
  io.stdout.write(output === 'json' ? jsonText(stored.content) : formatYaml(stored.content));
  return EXIT.done;
}

async function restore(context: SnapshotContext, flags: SnapshotFlags, io: Io): Promise<number> {
  const { name } = context.release;
  const isJson = flags.output === 'json';
  let shown: RestorePlan | undefined;
  const result = await restoreSnapshot(context, {
    id: flags.id ?? '',
    choices: { takesTraffic: flags.takeTraffic === true, skippedVolumes: (flags.skipVolume ?? []).toSorted() },
    isDryRun: flags.dryRun === true,
    confirm: async (plan) => {
      shown = plan;
      (isJson ? io.stderr : io.stdout).write(restorePlanText(name, plan));
      return !flags.dryRun && (flags.yes === true || confirm(io, 'Go on?'));
    },
  });
  if (result.is === 'unchanged' && !flags.dryRun) {
    printError(io, 'nothing was changed; answer yes, or pass --yes, to go on');
    return EXIT.blocked;
  }
  const restored = result.is === 'restored';
  if (isJson) io.stdout.write(jsonText({ id: result.id, restored, clone: shown?.isClone, ...shown?.impact }));
  else if (restored) io.stdout.write(`${name} is restored from the snapshot ${result.id}.\n`);
  return EXIT.done;
}

export async function snapshotCommand(flags: SnapshotFlags, [word, name = '']: string[], io: Io): Promise<number> {
  const action = word as Action;
  checkFlags(action, flags);
  const waiting = waitingOf(flags, io);
  // The connection outlives a signal, so that the command can still delete its Jobs and start the tenant's Pods again.
  const connection = new AbortController();
  try {
    const { host, namespace } = await openRelease(name, flags, { env: io.env, signal: connection.signal });
    const context = await openSnapshotContext({
      ...waiting,
      release: new Release(host.withScope({ signal: io.signal }), namespace, name),
      loadingOptions: hostLoadingOptions(flags, io.env),
      repositorySecret: flags.repository,
    });
    return await { create, list, restore, values }[action](context, flags, io);
  } finally {
    connection.abort();
  }
}
