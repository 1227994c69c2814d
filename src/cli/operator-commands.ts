import { Option } from 'commander';
import type { AddCommand } from './add-command.js';
import type { Io } from './io.js';
import { logLevelOption } from './options.js';

export function addOperatorCommands(add: AddCommand, io: Io): void {
  add(
    'operator',
    'install a tenant cluster for each Tenant object on the host, until stopped',
    [
      new Option('--kubeconfig <file>', "the host's kubeconfig (default: as for kubectl)"),
      new Option('--context <name>', 'a context of that kubeconfig'),
      new Option(
        '-n, --namespace <name>',
        "the namespace for the operator's Lease and records (default: the context's namespace)",
      ),
      new Option('--values <file>', "values of the tenant's chart, such as image, that each class may override"),
      new Option('--listen <address>', 'HOST:PORT or :PORT for /healthz, /readyz and /metrics'),
      logLevelOption(),
    ],
    async (options) => (await import('./subcommands/operator.js')).operatorCommand(options, io),
  );
}
