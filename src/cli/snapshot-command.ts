import { Argument, Option } from 'commander';
import type { AddCommand } from './add-command.js';
import type { Io } from './io.js';
import { collectRepeated, hostOptions, outputOption, REQUIRED_RELEASE_OPERAND, yesOption } from './options.js';

const SNAPSHOT_ACTIONS = ['create', 'list', 'restore', 'values'] as const;

export function addSnapshotCommand(add: AddCommand, io: Io): void {
  add(
    'snapshot',
    'store a tenant with the files of its volumes in a restic repository, and restore or clone it',
    [
      ...hostOptions(),
      new Option(
        '--repository <secret>',
        "the Secret in the release's namespace that has restic's environment variables",
      ).makeOptionMandatory(),
      new Option('--quiesce', "for create: stop the tenant's Pods while their volumes are read"),
      new Option('--keep <count>', "for create: afterwards, delete all but this many of the release's snapshots"),
      new Option('--skip-if-asleep', 'for create: exit 0 with no snapshot if the tenant sleeps'),
      new Option('--id <id>', "for restore and values: a snapshot's ID, or latest"),
      new Option('--take-traffic', "for restore: let a clone's Ingresses, routes and load balancers take traffic"),
      new Option(
        '--skip-volume <namespace/name>',
        "for restore: leave this PVC's files as they are; may be repeated",
      ).argParser(collectRepeated),
      new Option('--dry-run', 'for restore: verify the snapshot, show what would be replaced, and change nothing'),
      yesOption(),
      new Option('--timeout <duration>', 'how long the whole command may take').default('2h'),
      outputOption(),
    ],
    async (options, operands) => (await import('./subcommands/snapshot.js')).snapshotCommand(options, operands, io),
  )
    .addArgument(
      new Argument('<action>', 'what to do; values prints the chart values that a snapshot holds').choices(
        SNAPSHOT_ACTIONS,
      ),
    )
    .argument(...REQUIRED_RELEASE_OPERAND);
}
