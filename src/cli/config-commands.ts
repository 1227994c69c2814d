import { Argument, Option, type Command } from 'commander';
import type { Io } from './io.js';
import { outputOption, RELEASE_OPERAND, targetOptions, tenantOption } from './options.js';
import type { AddCommand } from './add-command.js';

const tenantLocationOptions = (): Option[] => [
  new Option('--tenant <name>', "the tenant's name").default('team-a'),
  new Option('--kubeconfig <file>', "the tenant's kubeconfig (default: TENANT.kubeconfig, unless --context is given)"),
  new Option('--context <name>', 'the context of the tenant cluster'),
  new Option(
    '--host-kubeconfig <file>',
    "the host's kubeconfig (default: host.kubeconfig, unless --host-context is given)",
  ),
  new Option('--host-context <name>', 'the context of the host'),
  new Option('--host-namespace <name>', "the host namespace for the tenant's copies (default: the tenant's name)"),
];

/** Adds the commands that write or check a config. */
export function addConfigCommands(add: AddCommand, io: Io): void {
  add(
    'init',
    'write a commented config to start from',
    [
      new Option('-c, --config <file>', 'the file to write, or - for standard output').default('vcsync.yaml'),
      ...tenantLocationOptions(),
      new Option('--preset <name>', 'what to mirror: Pods and what they need, or only what toHost lists')
        .choices(['workloads', 'none'])
        .default('workloads'),
      new Option('--force', 'overwrite the file if it exists'),
    ],
    async (options) => (await import('./subcommands/init.js')).initCommand(options, io),
  );
  add(
    'from-vcluster',
    'convert a vcluster.yaml to a config, and list the settings that could not be converted',
    [...tenantLocationOptions(), outputOption()],
    async (options, operands) =>
      (await import('./subcommands/from-vcluster.js')).fromVclusterCommand(options, operands, io),
  ).argument('<file>', 'a vcluster.yaml, or - for standard input');
  add(
    'check',
    'test a config, its connections, RBAC permissions and sources, and say how to fix each error',
    [
      ...targetOptions(),
      tenantOption(),
      outputOption(),
      new Option('--config-only', 'check only what would make run reject the config'),
      new Option(
        '--previous <file>',
        'the config that this one replaces; fail if one of its tenants was renamed or removed',
      ),
    ],
    async (options, operands) => (await import('./subcommands/check.js')).checkCommand(options, operands, io),
  ).argument(...RELEASE_OPERAND);
}

/** The commands that set up a shell or an editor. */
export function addToolCommands(add: AddCommand, io: Io): void {
  add('schema', 'print the JSON Schema of a file or an output', [], async (_, operands) =>
    (await import('./subcommands/schema.js')).schemaCommand(operands, io),
  ).argument('[name]', 'the schema to print: config, rules, or an output such as report (default: config)');
  const completion: Command = add('completion', 'print a completion script for a shell', [], async (_, operands) =>
    (await import('./completion.js')).completionCommand(completion.parent ?? completion, operands, io),
  ).addArgument(new Argument('<shell>', 'the shell').choices(['bash', 'zsh', 'fish']));
}
