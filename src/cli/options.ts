import { Option } from 'commander';

// The options that several commands share.

export const configOption = (): Option => new Option('-c, --config <file>', 'the config file').makeOptionMandatory();
export const outputOption = (): Option =>
  new Option('-o, --output <format>', 'the format of the result').choices(['text', 'json']).default('text');
export const tenantOption = (): Option => new Option('--tenant <name>', 'act only on this tenant');

/** The flags that find a release on a host. */
export const hostOptions = (): Option[] => [
  new Option('-n, --namespace <name>', "the release's namespace on the host (default: the context's namespace)"),
  new Option('--kubeconfig <file>', "the host's kubeconfig (default: as for kubectl)"),
  new Option('--context <name>', 'a context of that kubeconfig'),
];

/** The flags and the operand of a command that takes either a config file or a release. */
export const targetOptions = (): Option[] => [
  new Option('-c, --config <file>', 'the config file, unless a release is given'),
  ...hostOptions(),
];
export const RELEASE_OPERAND = ['[release]', 'a release of the chart, in place of -c'] as const;
