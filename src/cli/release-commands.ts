import { Option } from 'commander';
import type { Io } from './io.js';
import type { AddCommand } from './add-command.js';

const hostOptions = (): Option[] => [
  new Option('-n, --namespace <name>', "the release's namespace on the host (default: the context's)"),
  new Option('--kubeconfig <file>', "the host's kubeconfig (default: as for kubectl)"),
  new Option('--context <name>', 'a context of that kubeconfig'),
];
const RELEASE = ['<release>', 'the name that the chart was installed under'] as const;

/** The commands that go with the Helm chart. */
export function addReleaseCommands(add: AddCommand, io: Io): void {
  add(
    'connect',
    "get the kubeconfig of a chart's cluster, forwarding a port where needed",
    [
      ...hostOptions(),
      new Option('--write <file>', 'write the kubeconfig there, and not to standard output'),
      new Option('--server <url>', 'where the API server is reached, with no forwarding').conflicts([
        'forward',
        'port',
      ]),
      new Option('--forward', 'forward a port even if the API server has an address of its own'),
      new Option('--port <number>', 'forward this local port (default: any that is free)'),
    ],
    async (options, operands) => (await import('./subcommands/connect.js')).connectCommand(options, operands, io),
  )
    .argument(...RELEASE)
    .argument('[command...]', 'after --, a command to run with that kubeconfig');
  add(
    'certificates',
    "make and renew the certificates of a chart's cluster; the chart runs this",
    [
      ...hostOptions(),
      new Option('--keep', 'go on until stopped'),
      new Option('--lifetime-days <days>', 'how long a certificate lasts').default('365'),
      new Option('--cluster-domain <name>', "the DNS domain of the tenant's cluster").default('cluster.local'),
      new Option('--url <url>', 'where users reach the API server'),
      new Option('--name <name>', 'a further DNS name or IP address of it; may be repeated').argParser(
        (name, earlier: string[] | undefined) => [...(earlier ?? []), name],
      ),
      new Option('--service-cidr <range>', "its range of Service addresses (default: the host's)"),
    ],
    async (options, operands) =>
      (await import('./subcommands/certificates.js')).certificatesCommand(options, operands, io),
  ).argument(...RELEASE);
  add(
    'cleanup',
    'remove what an uninstalled chart left on the host, but for its data; the chart runs this',
    [
      new Option('-c, --config <file>', "the chart's config file").makeOptionMandatory(),
      new Option('--tenant <name>', 'its tenant').makeOptionMandatory(),
      new Option('--delete-data', "also delete the tenant's PVCs, etcd's PVC and the certificate authorities"),
    ],
    async (options, operands) => (await import('./subcommands/cleanup.js')).cleanupCommand(options, operands, io),
  ).argument(...RELEASE);
}
