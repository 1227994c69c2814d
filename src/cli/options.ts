import { Option } from 'commander';

// The options that several commands share.

export const configOption = (): Option => new Option('-c, --config <file>', 'the config file').makeOptionMandatory();
export const outputOption = (): Option =>
  new Option('-o, --output <format>', 'the format of the result').choices(['text', 'json']).default('text');
export const tenantOption = (): Option => new Option('--tenant <name>', 'act only on this tenant');
