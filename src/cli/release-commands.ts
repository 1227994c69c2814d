import { Option } from 'commander';
import type { Io } from './io.js';
import type { AddCommand } from './add-command.js';
import { collectRepeated, hostOptions, REQUIRED_RELEASE_OPERAND } from './options.js';

/** The commands that go with the Helm chart. */
export function addReleaseCommands(add: AddCommand, io: Io): void {
  add(
    'connect',
    'get the kubeconfig of a tenant cluster that the chart installed, and forward a port if needed',
    [
      ...hostOptions(),
      new Option('--write <file>', 'write the kubeconfig to this file instead of standard output'),
      new Option('--server <url>', 'use this URL for the API server, and forward no port').conflicts([
        'forward',
        'port',
      ]),
      new Option('--forward', 'forward a port even if the API server has an address of its own'),
      new Option('--port <number>', 'the local port to forward (default: any free port)'),
      new Option('--service-account <namespace/name>', 'use a token of this ServiceAccount, and create it if missing'),
      new Option('--cluster-role <name>', 'bind this ClusterRole to the ServiceAccount in the whole tenant cluster'),
      new Option('--expires <duration>', "how long the ServiceAccount's token is valid (default: 24h)"),
      new Option('--timeout <duration>', 'how long to wait for a certificate with a new name').default('3m'),
    ],
    async (options, operands) => (await import('./subcommands/connect.js')).connectCommand(options, operands, io),
  )
    .argument(...REQUIRED_RELEASE_OPERAND)
    .argument('[command...]', 'after --, a command to run with that kubeconfig');
  add(
    'certificates',
    'create and renew the certificates of a Helm release; the chart runs this',
    [
      ...hostOptions(),
      new Option('--keep', 'keep renewing until stopped'),
      new Option('--retry', 'log an error and try again, and exit after the first success'),
      new Option('--lifetime-days <days>', 'how many days a certificate is valid').default('365'),
      new Option('--cluster-domain <name>', 'the DNS domain of the tenant cluster').default('cluster.local'),
      new Option('--url <url>', 'the URL at which users reach the API server'),
      new Option('--name <name>', 'an additional DNS name or IP address of the API server; may be repeated').argParser(
        collectRepeated,
      ),
      new Option('--service-cidr <range>', "the Service CIDR of the tenant cluster (default: the host's)"),
      new Option(
        '--etcd-layout <layout>',
        "where the tenant's data is: 1-member, 3-members or external-DIGEST (default: as stored, or 1-member)",
      ).conflicts('keep'),
      new Option(
        '--defragment',
        'then defragment etcd if half of its file is unused, and clear a NOSPACE alarm',
      ).conflicts('keep'),
    ],
    async (options, operands) =>
      (await import('./subcommands/certificates.js')).certificatesCommand(options, operands, io),
  ).argument(...REQUIRED_RELEASE_OPERAND);
  add(
    'etcd-join',
    'wait until one of three etcd members can start safely, and replace it if its volume is empty; the chart runs this',
    [new Option('--domain <name>', "the DNS name of the members' headless Service").makeOptionMandatory()],
    async (options, operands) => (await import('./subcommands/etcd-join.js')).etcdJoinCommand(options, operands, io),
  ).argument('<pod>', 'the name of the control-plane Pod that this runs in');
  add(
    'cleanup',
    'delete what an uninstalled Helm release left on the host, except its data; the chart runs this',
    [
      new Option('-c, --config <file>', "the chart's config file").makeOptionMandatory(),
      new Option('--tenant <name>', 'the tenant in that file').makeOptionMandatory(),
      new Option('--delete-data', "also delete the tenant's PVCs, etcd's PVCs and the certificate authorities"),
    ],
    async (options, operands) => (await import('./subcommands/cleanup.js')).cleanupCommand(options, operands, io),
  ).argument(...REQUIRED_RELEASE_OPERAND);
}
