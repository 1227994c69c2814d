import { Option } from 'commander';

// The options that several commands share.

export const configOption = (): Option => new Option('-c, --config <file>', 'the config file').makeOptionMandatory();
export const outputOption = (): Option =>
  new Option('-o, --output <format>', 'the format of the result').choices(['text', 'json']).default('text');
export const tenantOption = (): Option => new Option('--tenant <name>', 'act only on this tenant');

export const yesOption = (): Option => new Option('-y, --yes', 'do not ask for confirmation');
export const logLevelOption = (): Option =>
  new Option('--log-level <level>', 'the lowest level that is logged')
    .choices(['debug', 'info', 'warn', 'error'])
    .default('info');

/** The parser of a flag that may be repeated. */
export const collectRepeated = (value: string, earlier: string[] | undefined): string[] => [...(earlier ?? []), value];

/** The flags that find a release on a host. */
export const hostOptions = (): Option[] => [
  new Option('-n, --namespace <name>', "the release's namespace on the host (default: the context's namespace)"),
  new Option('--kubeconfig <file>', "the host's kubeconfig (default: as for kubectl)"),
  new Option('--context <name>', 'a context of that kubeconfig'),
];

/** The flags of a command that takes either a config file or a release. */
export const targetOptions = (): Option[] => [
  new Option('-c, --config <file>', 'the config file, unless a release is given'),
  ...hostOptions(),
];
export const RELEASE_OPERAND = ['[release]', 'a release of the chart, in place of -c'] as const;
export const REQUIRED_RELEASE_OPERAND = ['<release>', 'the name of the Helm release'] as const;
