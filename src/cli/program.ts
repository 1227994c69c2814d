import { Command, CommanderError, Option } from 'commander';
import packageJson from '../../package.json' with { type: 'json' };
import { EXIT } from '../runtime/exit-status.js';
import { formatPosition, InputError } from '../yaml/input-error.js';
import { escapeControlsInLines } from '../json/text.js';
import { explainError } from '../kube/errors.js';
import type { AddCommand } from './add-command.js';
import { examplesText } from './examples.js';
import type { Io } from './io.js';
import {
  collectRepeated,
  configOption,
  hostOptions,
  logLevelOption,
  outputOption,
  RELEASE_OPERAND,
  targetOptions,
  tenantOption,
  yesOption,
} from './options.js';
import { addOperatorCommands } from './operator-commands.js';
import { addReleaseCommands } from './release-commands.js';
import { addSleepCommands } from './sleep-commands.js';
import { addSnapshotCommand } from './snapshot-command.js';
import { addConfigCommands, addToolCommands } from './config-commands.js';
import { printError } from './terminal.js';

// Each command is imported when it runs, so that `--help` loads none of them.

const retryOption = (): Option => new Option('--retry', 'check refused or blocked objects again');
const oneTenantOption = (): Option => new Option('--tenant <name>', 'the tenant; required with -c');
const exitCodeOption = (): Option => new Option('--exit-code', 'exit 4 if changes are pending and none is blocked');

const filenameOption = (): Option =>
  new Option('-f, --filename <path>', 'a file, a folder or - for standard input; may be repeated')
    .argParser(collectRepeated)
    .makeOptionMandatory();

const replaceOptions = (): Option[] => [
  filenameOption(),
  new Option('-n, --namespace <name>', "the namespace for manifests that have none (default: the context's namespace)"),
  new Option('--kubeconfig <file>', 'the kubeconfig (default: as for kubectl)'),
  new Option('--context <name>', 'a context of the kubeconfig'),
  new Option('--strategy <name>', 'recreate or orphan, for every object that no rule matches'),
  new Option('--rules <file>', 'a YAML file with replaceRules and immutableFields'),
  new Option('--allow-data-loss', 'let --strategy replace objects that hold data, such as PVCs'),
  new Option('--allow-pod-restart', 'let --strategy orphan restart Pods that do not fit their new StatefulSet'),
  new Option('--timeout <duration>', "the timeout of each wait (default: 5m, or the replace rule's timeout)"),
  new Option('--validate <mode>', 'whether an unknown field is an error').choices(['strict', 'warn']).default('strict'),
  new Option('--dry-run', 'show what would be done, and change nothing'),
  new Option('-y, --yes', 'has no effect, because the command never asks').hideHelp(),
  exitCodeOption(),
  outputOption(),
];

const applyOptions = (): Option[] => [
  filenameOption(),
  new Option(
    '--name <name>',
    "the bundle's name; the next apply uses it to find the same objects",
  ).makeOptionMandatory(),
  new Option(
    '-n, --namespace <name>',
    "the namespace for the bundle's record and for manifests that have none (default: the context's namespace)",
  ),
  new Option('--kubeconfig <file>', 'the kubeconfig (default: as for kubectl)'),
  new Option('--context <name>', 'a context of the kubeconfig'),
  new Option('--rules <file>', 'a YAML file with replaceRules, immutableFields and ignoreFields'),
  new Option('--adopt', 'adopt existing objects that belong to no bundle'),
  new Option('--prune', 'delete objects that were removed from the manifests'),
  new Option('--allow-empty', 'accept a source with no manifests, even with --prune'),
  new Option('--no-roll', 'do not restart workloads whose ConfigMaps or Secrets change'),
  new Option('--wait', 'wait until every object is ready'),
  new Option('--timeout <duration>', "the timeout of each wait (default: 5m, or the replace rule's timeout)"),
  new Option('--validate <mode>', 'whether an unknown field is an error').choices(['strict', 'warn']).default('strict'),
  new Option('--dry-run', 'show what would be done, and change nothing'),
  exitCodeOption(),
  retryOption(),
  outputOption(),
];

function addSyncCommands(add: AddCommand, io: Io): void {
  add('run', 'keep the clusters in sync until stopped', [configOption(), logLevelOption()], async (options) =>
    (await import('./subcommands/run.js')).runCommand(options, io),
  );
  add('sync', 'sync once, and exit', [configOption(), tenantOption(), outputOption(), retryOption()], async (options) =>
    (await import('./subcommands/sync.js')).syncCommand('sync', options, [], io),
  );
  add(
    'plan',
    'show what sync would do, and change nothing',
    [...targetOptions(), tenantOption(), outputOption(), retryOption(), exitCodeOption()],
    async (options, operands) => (await import('./subcommands/sync.js')).syncCommand('plan', options, operands, io),
  ).argument(...RELEASE_OPERAND);
  add('apply', 'apply manifests as one bundle, with no config file', applyOptions(), async (options) =>
    (await import('./subcommands/apply.js')).applyCommand(options, io),
  );
  add(
    'replace',
    'replace objects whose immutable fields differ, and leave them to Helm or kubectl',
    replaceOptions(),
    async (options) => (await import('./subcommands/replace.js')).replaceCommand(options, io),
  );
  add(
    'resume',
    'show the deletes that the deletion brake holds, and release them if you confirm',
    [...targetOptions(), oneTenantOption(), yesOption()],
    async (options, operands) => (await import('./subcommands/resume.js')).resumeCommand(options, operands, io),
  ).argument(...RELEASE_OPERAND);
  addBundleCommands(add, io);
  add(
    'sandbox',
    'run a host and a tenant control plane on this machine, until stopped',
    [
      new Option('--dir <path>', 'where to write the kubeconfigs and the config (default: a temporary folder)'),
      new Option('--controller-manager', 'also run a controller manager for each cluster'),
      new Option('--kubernetes <version>', 'the Kubernetes version: 1.34 or 1.30'),
      outputOption(),
    ],
    async (options) => (await import('./subcommands/sandbox.js')).sandboxCommand(options, io),
  );
}

function addTenantCommands(add: AddCommand, io: Io): void {
  add(
    'list',
    'list the releases of the chart on a host, with their versions, readiness and problem counts',
    [new Option('-A, --all-namespaces', 'list the releases of every namespace'), ...hostOptions(), outputOption()],
    async (options) => (await import('./subcommands/list.js')).listCommand(options, io),
  );
  add(
    'status',
    'count the objects that are in sync, pending, blocked, refused or unhealthy, and give the reasons',
    [...targetOptions(), tenantOption(), outputOption()],
    async (options, operands) => (await import('./subcommands/status.js')).statusCommand(options, operands, io),
  ).argument(...RELEASE_OPERAND);
  add(
    'explain',
    "show one tenant object's copy, its changed fields, what it waits for, and its health",
    [...targetOptions(), new Option('--tenant <name>', 'the tenant, if the config has several'), outputOption()],
    async (options, operands) => (await import('./subcommands/explain.js')).explainCommand(options, operands, io),
  )
    // Commander allows no required operand after an optional one, so the command counts them itself.
    .usage('[options] [release] <resource> <name>')
    .argument(...RELEASE_OPERAND)
    .argument('[resource]', 'the resource, named as for kubectl, such as pod or sc')
    .argument('[name]', 'NAMESPACE/NAME in the tenant cluster, or NAME if it has no namespace');
  add(
    'name',
    "print the name of a tenant object's copy on the host, or the source of a copy",
    [
      ...targetOptions(),
      tenantOption(),
      new Option('--from-host', 'take the name of a copy on the host, and print its source'),
    ],
    async (options, operands) => (await import('./subcommands/name.js')).nameCommand(options, operands, io),
  )
    .usage('[options] [release] <resource> <name>')
    .argument(...RELEASE_OPERAND)
    .argument('[resource]', 'the resource, named as for kubectl, such as pod or sc')
    .argument('[name]', 'NAMESPACE/NAME, or NAME if it has no namespace');
  add(
    'rbac',
    'print the minimal RBAC permissions that a config needs on the host',
    [
      configOption(),
      tenantOption(),
      new Option(
        '--service-account <[namespace/]name>',
        'the ServiceAccount to bind; its namespace defaults to the host namespace',
      ).default('vcsync'),
      new Option('--user <name>', 'bind this user instead of a ServiceAccount'),
    ],
    async (options) => (await import('./subcommands/rbac.js')).rbacCommand(options, io),
  );
  add(
    'teardown',
    "delete a tenant's copies and records from the host, and remove vcsync's finalizers from the tenant cluster",
    [
      configOption(),
      new Option('--tenant <name>', 'the tenant').makeOptionMandatory(),
      new Option('--delete-volumes', 'also delete PVCs and PersistentVolumes, with their data'),
      new Option('--host-only', 'leave the tenant cluster alone, for example because it no longer exists'),
      yesOption(),
    ],
    async (options) => (await import('./subcommands/teardown.js')).teardownCommand(options, io),
  );
}

function addBundleCommands(add: AddCommand, io: Io): void {
  const choice = (): Option[] => [
    ...targetOptions(),
    oneTenantOption(),
    new Option('--bundle <name>', "one of the tenant's bundles").makeOptionMandatory(),
  ];
  add(
    'history',
    "show a bundle's recent runs, newest first",
    [...choice(), outputOption()],
    async (options, operands) => (await import('./subcommands/history.js')).historyCommand(options, operands, io),
  ).argument(...RELEASE_OPERAND);
  add('trigger', 'request a run of a bundle on its newest revision', choice(), async (options, operands) =>
    (await import('./subcommands/trigger.js')).triggerCommand(options, operands, io),
  ).argument(...RELEASE_OPERAND);
}

/** Builds the program with every command. The command that runs passes its exit status to `onStatus`. */
export function createProgram(io: Io, onStatus: (status: number) => void): Command {
  const program = new Command('vcsync')
    .description('Syncs tenant Kubernetes clusters with a host cluster, and keeps manifests applied.')
    .version(packageJson.version)
    .exitOverride()
    .configureOutput({
      writeOut: (text) => io.stdout.write(text),
      writeErr: (text) => io.stderr.write(escapeControlsInLines(text)),
    })
    .showHelpAfterError('(--help shows the usage, with examples)')
    .addHelpText('after', examplesText('vcsync'))
    .addHelpText(
      'after',
      '\nExit status: 0 done, 1 failed, 2 bad usage or input, 3 something is blocked, 4 changes are pending.',
    );
  const add: AddCommand = (name, description, options, action) => {
    const command = program.command(name).description(description).addHelpText('after', examplesText(name));
    for (const option of options) command.addOption(option);
    return command.action(async () => {
      onStatus(await action(command.opts<never>(), command.args));
    });
  };
  addConfigCommands(add, io);
  addSyncCommands(add, io);
  addTenantCommands(add, io);
  addReleaseCommands(add, io);
  addSleepCommands(add, io);
  addSnapshotCommand(add, io);
  addOperatorCommands(add, io);
  addToolCommands(add, io);
  return program;
}

/** Runs one command line, and returns its exit status. */
export async function runProgram(argv: readonly string[], io: Io): Promise<number> {
  let status = 0;
  try {
    await createProgram(io, (result) => (status = result)).parseAsync(argv, { from: 'user' });
    return status;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.badInput;
    if (error instanceof InputError) {
      for (const { position, message } of error.problems) printError(io, `${formatPosition(position)}: ${message}`);
      return EXIT.badInput;
    }
    printError(io, io.signal.aborted ? 'interrupted; run it again to finish' : explainError(error));
    return EXIT.failed;
  }
}
