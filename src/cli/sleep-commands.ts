import { Option } from 'commander';
import type { AddCommand } from './add-command.js';
import type { Io } from './io.js';
import { hostOptions, REQUIRED_RELEASE_OPERAND } from './options.js';

const timeoutOption = (): Option => new Option('--timeout <duration>', 'how long to wait').default('10m');

export function addSleepCommands(add: AddCommand, io: Io): void {
  add(
    'sleep',
    'stop every Pod of a tenant that the chart installed, and keep its data and addresses',
    [
      ...hostOptions(),
      new Option('-y, --yes', 'go on without asking, even if Pods that have no controller would be lost'),
      new Option('--dry-run', 'show which Pods would be lost and which Jobs interrupted, and change nothing'),
      timeoutOption(),
    ],
    async (options, operands) => (await import('./subcommands/sleep.js')).sleepCommand(options, operands, io),
  ).argument(...REQUIRED_RELEASE_OPERAND);
  add(
    'wake',
    'start a sleeping tenant, and wait until it is ready',
    [...hostOptions(), timeoutOption()],
    async (options, operands) => (await import('./subcommands/sleep.js')).wakeCommand(options, operands, io),
  ).argument(...REQUIRED_RELEASE_OPERAND);
}
